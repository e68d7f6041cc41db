"""`hilum compare`: test whether one model scores better than another."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hilum import api
from hilum.cli.common import AsJson, StoreUri, print_json
from hilum.cli.froc import ANNOTATIONS, EXCLUDED, AllowEmptyScans, IgnoreUnlisted
from hilum.cli.tables import INDENT, measure_width, print_table, wrap
from hilum.errors import RefusalError, list_few, pluralise
from hilum.scoring.wording import format_interval
from hilum.telemetry import make_printable

if TYPE_CHECKING:
    from hilum.scoring.comparison import ModelComparison
    from hilum.scoring.paired import Difference

LONGEST_BRIEF_VALUE = 20
LEFT_OUT = {
    "only_in_a": ("scan", "that only A was tested on"),
    "only_in_b": ("scan", "that only B was tested on"),
    "other_labels": ("scan", "whose labels differ between A and B"),
    "other_slices": ("slice", "that only one of them was tested on"),
}


def compare(
    a: Annotated[
        str, typer.Argument(help="A run, RUN:MODEL, a stable model name, or a table of marks.")
    ],
    b: Annotated[
        str, typer.Argument(help="The model to compare with A. Differences are B minus A.")
    ],
    annotations: Annotated[Path | None, ANNOTATIONS] = None,
    excluded: Annotated[Path | None, EXCLUDED] = None,
    scans: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Table of the scan ids to compare on, and optionally patients."
        ),
    ] = None,
    allow_empty_scans: AllowEmptyScans = False,
    ignore_unlisted: IgnoreUnlisted = False,
    only_settings: Annotated[
        bool, typer.Option("--settings", help="Only list the settings that differ, of any runs.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Say whether B scores better than A by more than noise, and in which settings they differ."""
    if only_settings:
        from hilum.evaluation.comparison_reader import compare_settings

        if (settings := compare_settings(api.open_chosen_store(store), a, b)) is None:
            raise RefusalError("A table of marks has no settings. Give --settings two runs.")
        (print_json if as_json else _print_settings)(settings)
        return
    result = api.compare(
        a,
        b,
        annotations=annotations,
        excluded=excluded,
        scans=scans,
        allow_empty_scans=allow_empty_scans,
        ignore_unlisted=ignore_unlisted,
        store=store,
    )
    if as_json:
        print_json({"conclusion": result.in_words()} | result.model_dump(mode="json"))
        return
    print(f"A: {result.a_name}\nB: {result.b_name}\n")
    if result.settings is not None:
        _print_settings(result.settings)
        print()
    _print_result(result)


def _print_settings(settings: dict[str, tuple[Any, Any]]) -> None:
    if not settings:
        print("A and B have the same settings.")
        return
    rows = [[name, *map(_format_setting, values)] for name, values in settings.items()]
    # So that one long value, such as a path, does not pull every row apart.
    brief = [row for row in rows if max(map(len, row[1:])) <= LONGEST_BRIEF_VALUE]
    print_table(["SETTING", "A", "B"], brief)
    for name, *values in (row for row in rows if row not in brief):
        print(name)
        for side, value in zip("AB", values, strict=True):
            print(*wrap(f"{INDENT}{side}: ", make_printable(value), measure_width()), sep="\n")


def _format_setting(value: Any) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _print_result(result: "ModelComparison") -> None:
    rows = {f"Sensitivity at {rate}": one for rate, one in result.sensitivity.items()}
    print_table(
        ["", "A", "B", "B - A", "95% INTERVAL"],
        [
            [name, *_format_cells(one)]
            for name, one in (rows | {result.metric.title: result}).items()
        ],
    )
    cases = pluralise(result.cases, result.metric.unit.removesuffix("s"))
    print(f"\n{result.in_words()}\n\nCompared on {cases}.")
    for cause, ids in result.left_out.items():
        unit, which = LEFT_OUT[cause]
        print(f"Left out: {pluralise(len(ids), unit)} {which}: {list_few(ids)}.")
    print(*result.caveats, sep="\n")


def _format_cells(one: "Difference") -> list[str]:
    interval = format_interval(one.interval, sign="+")
    return [f"{one.a:.3f}", f"{one.b:.3f}", f"{one.difference:+.3f}", interval]
