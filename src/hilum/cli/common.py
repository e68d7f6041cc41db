"""Options and output that several commands share."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from hilum.cli.tables import print_table
from hilum.errors import pluralise
from hilum.scoring.wording import format_interval
from hilum.settings import read_settings
from hilum.telemetry import log_as_json, log_to, make_printable

if TYPE_CHECKING:
    from hilum.datasets.cohort import Cohort

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
StoreUri = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="URI",
        help="Folder or s3://bucket/prefix for results. Default: HILUM_STORE, or ./hilum-store.",
    ),
]
SpecFile = Annotated[
    str, typer.Argument(metavar="FILE", help="A TrainingRun in YAML: its path or s3:// URI.")
]
Source = Annotated[
    str | None, typer.Option(metavar="URI", help="Folder or s3:// URI to use as data.source.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in training.epochs=5."),
]
Run = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's NAME (its latest run), or NAME/ID.")
]


def wants_json_lines(stream: IO[str]) -> bool:
    log_format = read_settings().log_format
    return log_format == "json" or (log_format == "auto" and not stream.isatty())


@contextmanager
def show_progress(bars: bool = True) -> Iterator[None]:
    """Show the events of the block on standard error, as HILUM_LOG_FORMAT asks."""
    if wants_json_lines(sys.stderr):
        with log_as_json():
            yield
        return
    from hilum.cli.screen import EventView, Screen

    screen = Screen(sys.stderr)
    with screen.drawing() if bars else nullcontext(), log_to(EventView(screen)):
        yield


def print_text(text: str, stream: IO[str] | None = None) -> None:
    """Print lines that may quote a file's name or a spec, with commands to the terminal escaped."""
    print(*map(make_printable, text.split("\n")), sep="\n", file=stream)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_cohort(cohort: "Cohort") -> None:
    print_table(["COHORT", ""], cohort.describe().items())


def print_score(score: dict[str, Any]) -> None:
    def decimals(values: dict[str, float | None]) -> list[str]:
        return ["none" if value is None else f"{value:.3f}" for value in values.values()]

    print_table(
        ["False positives per scan", *score["sensitivity"]],
        [
            ["Sensitivity", *decimals(score["sensitivity"])],
            ["Score threshold", *decimals(score["thresholds"])],
        ],
    )
    ends = score["cpm_ci"]
    spread = f"95% interval {format_interval(ends)}" if ends else "no interval"
    print(
        f"\nCPM {score['cpm']:.3f} ({spread}) "
        f"on {pluralise(score['scans'], 'scan')} with {pluralise(score['nodules'], 'nodule')}"
    )
    print_no_interval_reason(score)


def print_no_interval_reason(score: dict[str, Any]) -> None:
    if reason := score.get("no_interval_reason"):
        print(reason)
