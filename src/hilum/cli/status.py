"""`hilum status` and `hilum logs`: read a run back from the store."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hilum.api import open_chosen_store
from hilum.cli.common import (
    AsJson,
    Run,
    StoreUri,
    print_json,
    print_no_interval_reason,
    print_score,
    print_text,
    wants_json_lines,
)
from hilum.cli.tables import measure_width, print_table
from hilum.errors import RefusalError, pluralise
from hilum.pipeline.results import ResultStore
from hilum.runs.folder import RunFolder
from hilum.runs.following import UNDER_WAY, LogReader, raise_for_failure, select_steps, wait_for_run
from hilum.runs.headline import find_headline_metric, format_headline
from hilum.runs.status import RunStatus
from hilum.scoring.metric import CPM
from hilum.scoring.wording import format_interval
from hilum.settings import read_settings


def status(
    run: Run,
    scans: Annotated[
        bool, typer.Option("--scans", help="List each scan as accepted or refused instead.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show its progress until the run ends.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's phase, steps and score, and how far each training has come."""
    folder = (wait_for_run if watch else RunFolder.find)(open_chosen_store(store), run)
    if watch:
        from hilum.cli.watching import watch_status

        state = watch_status(folder, sys.stderr if as_json else sys.stdout)
    else:
        state = folder.status()
    for step in state.steps:
        if step.state == "Running" and state.phase in UNDER_WAY:
            step.show(folder.progress(step.name))
    if scans:
        _print_scans(folder, as_json)
    else:
        print_status(state, as_json)
    if watch:
        raise_for_failure(state)


def logs(
    run: Run,
    step: Annotated[
        str, typer.Option(metavar="NAME", help="Only steps whose names start with this.")
    ] = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing new lines until the run ends.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Print the logs of the steps that a run executed."""
    from hilum.cli.watching import follow_logs, format_log_line

    if follow and as_json:
        raise RefusalError("--json prints one value. For JSON lines, set HILUM_LOG_FORMAT=json.")
    folder = (wait_for_run if follow else RunFolder.find)(open_chosen_store(store), run)
    if follow:
        raise_for_failure(follow_logs(folder, step, as_json=read_settings().log_format == "json"))
        return
    names = select_steps(folder.status(), step)
    if not (as_json or wants_json_lines(sys.stdout)):
        for line in LogReader(folder, step).read_new_lines():
            print(format_log_line(line))
        return
    texts = {name: text for name in names if (text := folder.log(name))}
    if as_json:
        print_json(texts)
    else:
        print(*(f"==> {name}\n{text}" for name, text in texts.items()), sep="", end="")


def print_status(state: RunStatus, as_json: bool) -> None:
    if as_json:
        print_json(state.model_dump(mode="json"))
        return
    print_table(
        ["STEP", "STATE", "SECONDS", "REMARKS"],
        [
            [
                s.name,
                "Cached" if s.cached else s.state,
                s.seconds or "",
                s.reason or s.progress or "",
            ]
            for s in state.steps
        ],
    )
    print(f"\n{state.name}/{state.id}: {state.phase}")
    if state.message:
        print_text(f"{state.reason}: {state.message}")
    if metrics := state.metrics:
        print()
        if find_headline_metric(metrics) == CPM:
            print_score(metrics)
        else:
            _print_models(metrics)
        if metrics["caveat"]:
            print_text(metrics["caveat"])
        if partial := metrics.get("partial"):
            print(f"This score is partial: {partial}. Run without split.onlyFolds for the rest.")
        if refused := metrics["refused_test_scans"]:
            print(f"Counted as missed: {pluralise(refused, 'refused test scan')}.")
    if state.remark:
        print_text(f"\n{state.remark}")
    if promotion := state.promotion:
        print_text(f"\n{promotion.outcome} ({promotion.reason}): {promotion.message}")
    places = {
        "Model:": state.model,
        "Predictions:": state.predictions,
        "DICOM:": state.dicom,
        "Report:": state.report,
        "Review:": state.review,
    }
    _print_places({title: place for title, place in places.items() if place})


def _print_places(places: dict[str, str]) -> None:
    """Print paths and URIs in one piece, to be copied, and a long one below its title."""
    if places:
        print()
    for title, place in places.items():
        place = place.removeprefix(f"{Path.cwd()}/")
        line = f"{title:{max(map(len, places))}} {place}"
        print(line if len(line) <= measure_width() else f"{title}\n{place}")


def _print_models(metrics: dict[str, Any]) -> None:
    key = find_headline_metric(metrics).key
    print_table(
        ["MODEL", key.upper(), "95% INTERVAL"],
        [
            [name, f"{model[key]:.3f}", format_interval(model[f"{key}_ci"])]
            for name, model in metrics["models"].items()
        ],
    )
    print(f"\n{format_headline(metrics)} for {metrics['final_model']}")
    print_no_interval_reason(metrics)


def _print_scans(folder: RunFolder, as_json: bool) -> None:
    from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Manifest
    from hilum.report.scan_table import build_scan_rows

    results = ResultStore(folder.store)
    done = {step.name: step.key for step in folder.status().steps if step.state == "Done"}

    def output(step: str, file: str) -> bytes:
        return results.read(results[done[step]].files.key(file))

    if "index" not in done:
        raise RefusalError(f"{folder.name} has not listed its scans. `hilum status` says why.")
    reader = next((step for step in ("predict", "preprocess") if step in done), None)
    records = RECORDS.validate_json(output(reader, RECORDS_FILE)) if reader else {}
    rows = build_scan_rows(Manifest.model_validate_json(output("index", "manifest.json")), records)
    if as_json:
        print_json([row.model_dump() for row in rows])
        return
    accepted = "accepted" if records else "not read yet"
    print_table(
        ["SCAN", "STATE", "USE", "LABELS", "REMARKS"],
        [
            [
                r.id,
                accepted if r.accepted else "refused",
                r.role,
                r.labels,
                r.reason or " ".join(r.notes),
            ]
            for r in rows
        ],
    )
