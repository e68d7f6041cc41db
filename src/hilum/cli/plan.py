"""`hilum plan`: show what a run would do."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from rich.filesize import decimal

from hilum.api import open_chosen_store
from hilum.cli.common import (
    AsJson,
    Changes,
    Source,
    SpecFile,
    StoreUri,
    print_cohort,
    print_json,
    show_progress,
)
from hilum.cli.tables import print_table
from hilum.errors import pluralise

if TYPE_CHECKING:
    from hilum.estimates.figures import Total
    from hilum.estimates.preview import Preview
    from hilum.pipeline.step import Step


def plan(
    file: SpecFile,
    source: Source = None,
    store: StoreUri = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's steps, which are cached, and the time and space to expect. Writes nothing."""
    from hilum.estimates.preview import Preview
    from hilum.runs.specs import load_spec

    with show_progress():
        preview = Preview.of(load_spec(file, source, changes), open_chosen_store(store))
    if as_json:
        print_json(preview.to_json())
    else:
        print_preview(preview)


def print_preview(preview: "Preview") -> None:
    from hilum.estimates.preview import describe_refused

    print(*preview.manifest.notes, sep="\n", end="\n\n")
    print_cohort(preview.cohort)
    print()
    if preview.refused:
        print(describe_refused(preview.refused), end="\n\n")
    if not preview.run.spec.prediction:
        print_table(
            ["FOLD", "TRAINING SCANS", "VALIDATION SCANS", "TEST SCANS"],
            [
                [f.name, *map(len, (f.training, f.validation, f.test))]
                for f in preview.manifest.folds
            ],
        )
        print()
    print_table(
        ["STEP", "GPUS", "STATE", "HOURS", "STORED", "ESTIMATE BASED ON"],
        [
            [
                s.name,
                s.gpus,
                "cached" if s.key in preview.cached else "to run",
                *_format_cells(preview, s),
            ]
            for s in preview.steps
        ],
    )
    if preview.estimate.steps:
        _print_totals(preview)


def _format_cells(preview: "Preview", step: "Step") -> list[str]:
    if not (estimate := preview.estimate.steps.get(step.name)):
        return ["", "", ""]
    return [
        "?" if estimate.hours is None else _format_hours(estimate.hours),
        "?" if estimate.store_bytes is None else _format_size(estimate.store_bytes),
        estimate.basis or "No estimate yet: no similar step has run.",
    ]


def _print_totals(preview: "Preview") -> None:
    expected, training = preview.estimate, preview.run.spec.training
    rows = []
    if any(step.gpus for step in preview.steps):
        rows.append(["GPU-hours", _format_total(expected.gpu_hours, _format_hours)])
    rows += [
        ["CPU-hours", _format_total(expected.cpu_hours, _format_hours)],
        ["Added to the store", _format_total(expected.store_bytes, _format_size)],
        ["Temporary checkpoints", _format_total(expected.checkpoint_bytes, _format_size)],
        ["Scratch space of a pod", _format_total(expected.scratch_bytes, _format_size)],
    ]
    print()
    print_table(["STILL TO RUN", "ESTIMATE"], rows)
    trainings = [estimate for name, estimate in expected.steps.items() if name.startswith("train-")]
    if trainings and training.patience:
        print("\nThe hours are for all epochs. training.patience may end a training sooner.")
    if any(estimate.hours is None for estimate in trainings):
        options = " ".join(f"--set {shlex.quote(change)}" for change in _shorten_run(preview))
        print(f"\nTo get estimates, first do a short run of this file, by adding\n{options}")


def _shorten_run(preview: "Preview") -> list[str]:
    """Return the changes for a short run, whose model takes neither the run's nor a stable name."""
    changes = ["metadata.name=brief", "training.epochs=1", "training.stepsPerEpoch=100"]
    if len(preview.manifest.folds) > 1:
        changes.append("split.onlyFolds=[0]")
    if preview.run.spec.promotion:
        changes.append("promotion.minScore=1")
    return changes


def _format_total(total: "Total", shown: Callable[[float], str]) -> str:
    if total.value is None:
        return "no estimate yet"
    if total.unknown:
        return f"{shown(total.value)}, plus {pluralise(len(total.unknown), 'step')} not estimated"
    return shown(total.value)


def _format_hours(hours: float) -> str:
    """Round to two significant digits, which is all that an estimate has."""
    return "under 0.01" if 0 < hours < 0.01 else f"{float(f'{hours:.2g}'):,g}"


def _format_size(size_bytes: float) -> str:
    return decimal(round(size_bytes))
