"""`hilum froc`: score any tool's marks."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from hilum.cli.common import AsJson, print_json, print_score
from hilum.errors import RefusalError, some

Rows = TypeVar("Rows")


def froc(
    marks: Annotated[
        Path, typer.Argument(help="Table: seriesuid, coordX, coordY, coordZ, probability.")
    ],
    annotations: Annotated[Path, typer.Option(help="Table of the nodules.")],
    excluded: Annotated[
        Path, typer.Option(help="Table of the excluded findings; /dev/null if there are none.")
    ],
    scans: Annotated[Path, typer.Option(help="The ids of all scans that were searched.")],
    allow_empty_scans: Annotated[
        bool, typer.Option("--allow-empty-scans", help="Score even if most scans have no marks.")
    ] = False,
    ignore_unlisted: Annotated[
        bool,
        typer.Option("--ignore-unlisted", help="Leave out marks on scans that are not listed."),
    ] = False,
    resamples: Annotated[int, typer.Option(min=1, max=100_000, help="For the intervals.")] = 1000,
    as_json: AsJson = False,
) -> None:
    """Score marks by the rules of LUNA16."""
    from hilum.datasets import findings as tables
    from hilum.datasets.coordinates import FROM_RAS
    from hilum.imaging.geometry import Findings, Marks, Spheres
    from hilum.scoring.froc import score
    from hilum.scoring.matching import MISSED, MOST_MARKS_PER_SCAN, match

    listed = tables.read_scan_list(*_named_bytes(scans))

    def read(path: Path, reader: Callable[[str, bytes], dict[str, Rows]]) -> dict[str, Rows]:
        name, data = _named_bytes(path)
        table = reader(name, data)
        tables.refuse_misspelt_ids(name, data, table.keys(), listed)
        return table

    found = read(marks, tables.read_marks)
    nodules = read(annotations, tables.read_nodules)
    ignored = read(excluded, tables.read_excluded)

    if not nodules.keys() & listed:
        raise RefusalError(f"{annotations} has no nodule in any scan of {scans}. Check the ids.")
    if ignored and not ignored.keys() & {*listed, *nodules}:
        raise RefusalError(f"{excluded} has no finding of any known scan. Check the ids.")
    unlisted = sorted(found.keys() - listed)
    if unlisted and not ignore_unlisted:
        raise RefusalError(
            f"{marks} has marks on {len(unlisted)} scan(s) that {scans} does not list: "
            f"{some(unlisted)}. Mend the ids, or pass --ignore-unlisted to leave them out."
        )
    empty = len(listed.keys() - found.keys())
    if empty > len(listed) / 2 and not allow_empty_scans:
        raise RefusalError(
            f"{marks} has no marks on {empty} of the {len(listed)} scans in {scans}, as when one "
            "fold is scored against all. List only the scans that were searched, or pass "
            "--allow-empty-scans if this is meant."
        )

    no_marks, none = Marks.from_rows([]), Spheres.from_rows([])
    outcomes = [
        match(found.get(scan, no_marks), Findings(nodules.get(scan, none), ignored.get(scan, none)))
        for scan in sorted(listed)
    ]
    hit = sum(int((outcome.nodule_scores > MISSED).sum()) for outcome in outcomes)
    hit_mirrored = sum(
        int(nodules[scan].hold(mirrored).any(axis=0).sum())
        for scan in found.keys() & nodules.keys() & listed.keys()
        for mirrored in [found[scan].best_first().centres_mm[:MOST_MARKS_PER_SCAN] * FROM_RAS]
    )
    if hit_mirrored >= max(3, 4 * hit):
        raise RefusalError(
            f"{marks} hits {hit} nodules of {annotations}, but {hit_mirrored} with x and y "
            "negated, so one of them is in RAS. Give both in LPS."
        )
    left_out = sum(len(found[scan]) for scan in unlisted)
    result = score(outcomes, resamples).model_dump() | {
        "marks_on_unlisted_scans": left_out,
        "nodules_on_unlisted_scans": sum(len(nodules[scan]) for scan in nodules.keys() - listed),
    }
    if as_json:
        print_json(result)
        return
    print_score(result)
    print(
        "{true_positives} true positives, {false_positives} false positives, {false_negatives} "
        "false negatives\nIgnored: {ignored_on_excluded} marks on excluded findings, "
        "{ignored_repeats} repeated hits, and {marks_on_unlisted_scans} marks and "
        "{nodules_on_unlisted_scans} nodules on unlisted scans".format_map(result)
    )


def _named_bytes(path: Path) -> tuple[str, bytes]:
    from hilum.datasets.tables import LARGEST_TABLE_BYTES

    try:
        with path.open("rb") as file:
            return str(path), file.read(LARGEST_TABLE_BYTES + 1)
    except OSError as error:
        raise RefusalError(f"{path} cannot be read: {error.strerror}.") from None
