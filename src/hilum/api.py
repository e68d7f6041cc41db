"""The functions of the public API. The commands call them, and each imports only what it needs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hilum.errors import RefusalError
from hilum.settings import read_settings
from hilum.store import Store, open_store

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from threading import Event

    import torch

    from hilum.inference.model import Model
    from hilum.runs.status import RunStatus
    from hilum.scoring.comparison import ModelComparison
    from hilum.scoring.mark_files import MarksByScan, MarksScore

Location = str | os.PathLike[str]  # a path or an s3:// URI


def load_model(
    reference: Location, *, device: str | torch.device = "cpu", store: Location | None = None
) -> Model[Any]:
    """Load a model by its stable name, its run, its file or URI, or as `graph-cut`.

    `device` is `cpu`, `gpu`, or a CUDA device as torch names it.
    """
    from hilum.inference.model import Model
    from hilum.task import TASKS

    name = os.fspath(reference)
    for task in TASKS:
        if name in task.methods:
            return Model(task.method(name), name)

    from hilum.runs.stored_models import find_model

    bundle = find_model(name, open_chosen_store(store))

    import torch

    from hilum.inference.predictor import load_predictor
    from hilum.spec.resources import Resources
    from hilum.training.devices import parse_device

    with torch.random.fork_rng(devices=[]):  # building a network draws its first weights
        return Model(load_predictor(bundle, parse_device(device), Resources()), bundle.digest())


def score_marks(
    marks: Location | MarksByScan,
    *,
    annotations: Location,
    excluded: Location | None,
    scans: Location | Sequence[str] | Mapping[str, str] | None = None,
    allow_empty_scans: bool = False,
    ignore_unlisted: bool = False,
    resamples: int = 1000,
) -> MarksScore:
    """Score a detector's marks by LUNA16's rules, as `hilum froc` does.

    `marks` is a table, or each scan's prediction by its id. `scans` lists every scan that was
    searched: a table, the ids, or each id's patient. It defaults to the ids of such predictions.
    """
    from hilum.scoring.mark_files import MarkFile, ReferenceStandard, score_file

    given = Path(marks) if isinstance(marks, str | os.PathLike) else marks
    if scans is None:
        if isinstance(given, Path):
            raise RefusalError(f"{given} does not show the scans without marks. Give `scans`.")
        scans = list(given)
    reference = ReferenceStandard.read(
        Path(annotations),
        _to_path(excluded),
        Path(scans) if isinstance(scans, str | os.PathLike) else scans,
        ignore_unlisted=ignore_unlisted,
    )
    file = MarkFile.read(
        given, reference, allow_empty_scans=allow_empty_scans, ignore_unlisted=ignore_unlisted
    )
    return score_file(file, reference, resamples)


def compare(
    a: Location,
    b: Location,
    *,
    annotations: Location | None = None,
    excluded: Location | None = None,
    scans: Location | None = None,
    allow_empty_scans: bool = False,
    ignore_unlisted: bool = False,
    store: Location | None = None,
) -> ModelComparison:
    """Tell whether `b` scores better than `a` by more than noise, as `hilum compare` does.

    Each is a run, `RUN:MODEL`, a stable model name, or a table of marks.
    """
    from hilum.evaluation.comparison_reader import ComparisonReader, compare_settings
    from hilum.scoring.comparison import compare_models

    tables = _to_path(annotations), _to_path(excluded), _to_path(scans)
    reader = ComparisonReader(open_chosen_store(store), *tables, allow_empty_scans, ignore_unlisted)
    first, second = reader.read(os.fspath(a), os.fspath(b))
    result = compare_models(first, second)
    result.settings = compare_settings(reader.store, os.fspath(a), os.fspath(b))
    return result


def run(
    spec: Location | Mapping[str, Any],
    *,
    source: Location | None = None,
    store: Location | None = None,
    changes: Mapping[str, Any] | Sequence[str] = (),
    stop: Event | None = None,
) -> RunStatus:
    """Run a TrainingRun on this machine, as `hilum run` does, and return its final status.

    `spec` is its file or its content. `changes` maps dotted settings to new values, or lists them
    as `--set` does. Setting `stop` saves a checkpoint and ends the run with a HilumError.
    """
    from hilum.runs.local import LocalRunner
    from hilum.runs.specs import load_spec

    loaded = load_spec(spec, None if source is None else os.fspath(source), changes)
    return LocalRunner(loaded, open_chosen_store(store), stop).run()


def open_chosen_store(uri: Location | None) -> Store:
    """Open the given store, or else that of HILUM_STORE."""
    return open_store(os.fspath(uri or read_settings().store))


def _to_path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)
