"""The cohort table of a paper: the patients, scans and labels of each set."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hilum.datasets.bands import ACQUISITION, NOT_GIVEN, sort_groups
from hilum.datasets.manifest import Case, Manifest, ScanRecord
from hilum.formats.tables import write_table
from hilum.scoring.froc import SIZE_CLASSES_MM
from hilum.scoring.wording import format_range

ALL = "all"
SPREAD = "median mm (range)"


class CohortRow(NamedTuple):
    heading: str
    group: str
    cells: list[str]  # one for each set


class CohortTable(NamedTuple):
    sets: list[str]
    rows: list[CohortRow]

    def to_csv(self) -> str:
        rows = ([row.heading, row.group, *row.cells] for row in self.rows)
        return write_table(["characteristic", "group", *self.sets], rows)


def build_cohort_table(
    manifest: Manifest, records: Mapping[str, ScanRecord], groups: Mapping[str, Mapping[str, str]]
) -> CohortTable:
    """Describe the accepted scans of all sets together, and then those of each set."""
    named = {ALL: [*manifest.cases]}
    for fold in manifest.folds:
        parts = {"training": fold.training, "validation": fold.validation, "test": fold.test}
        prefix = f"{fold.name} " if len(manifest.folds) > 1 else ""
        named |= {prefix + part: scans for part, scans in parts.items() if scans}
    sets = [[manifest.cases[s] for s in own if not records[s].refusal] for own in named.values()]

    def row(heading: str, describe: Callable[[list[Case]], object]) -> CohortRow:
        return CohortRow(heading, "", [str(describe(cases)) for cases in sets])

    def describe_spacing(cases: list[Case], axis: int) -> str:
        spacings = (records[case.id].spacing_mm for case in cases)
        return _format_spread([spacing[axis] for spacing in spacings if len(spacing) == 3])

    rows = [
        row("Patients", lambda cases: len({case.patient for case in cases})),
        row("Scans", len),
    ]
    refused = [len(own) - len(cases) for own, cases in zip(named.values(), sets, strict=True)]
    if any(refused):
        rows.append(CohortRow("Refused scans, not counted", "", [*map(str, refused)]))
    if any(case.nodules for case in sets[0]):
        sizes = [[_name_size(size) for size in _list_diameters(cases)] for cases in sets]
        rows += [
            row("Scans with nodules", lambda cases: sum(bool(case.nodules) for case in cases)),
            row("Nodules", lambda cases: len(_list_diameters(cases))),
            row(f"Nodule diameter, {SPREAD}", lambda cases: _format_spread(_list_diameters(cases))),
            *_count_groups("Nodules by size", sizes),
        ]
    if manifest.classes:
        labels = [[case.label or NOT_GIVEN for case in cases] for cases in sets]
        rows += _count_groups("Scans by class", labels)
    if describe_spacing(sets[0], 0):
        rows += [
            row(f"Pixel spacing, {SPREAD}", lambda cases: describe_spacing(cases, 0)),
            row(f"Slice spacing, {SPREAD}", lambda cases: describe_spacing(cases, 2)),
        ]
    for column in dict.fromkeys(column for case in sets[0] for column in groups[case.id]):
        rows += _describe_column(column, sets, groups)
    return CohortTable([*named], rows)


def _describe_column(
    column: str, sets: list[list[Case]], groups: Mapping[str, Mapping[str, str]]
) -> Iterator[CohortRow]:
    """Count patients if each is in one group, as with sex, and otherwise scans."""
    pairs = [[(c.patient, groups[c.id].get(column, NOT_GIVEN)) for c in cases] for cases in sets]
    by_patient = len({*pairs[0]}) == len(dict(pairs[0])) and column not in ACQUISITION
    names = [[name for _, name in ({*own} if by_patient else own)] for own in pairs]
    return _count_groups(f"{'Patients' if by_patient else 'Scans'} by {column}", names)


def _count_groups(heading: str, names: Sequence[Sequence[str]]) -> Iterator[CohortRow]:
    counts = [Counter(own) for own in names]
    for name in sort_groups(counts[0]):
        cells = [f"{own[name]} ({own[name] / max(own.total(), 1):.0%})" for own in counts]
        yield CohortRow(heading, name, cells)


def _list_diameters(cases: list[Case]) -> list[float]:
    return [nodule[3] for case in cases for nodule in case.nodules]


def _name_size(diameter_mm: float) -> str:
    return next(name for name, (_, high_mm) in SIZE_CLASSES_MM.items() if diameter_mm < high_mm)


def _format_spread(values: list[float]) -> str:
    if not values:
        return ""
    median, ends = f"{np.median(values):.3g}", format_range(values, ".3g")
    return median if ends == median else f"{median} ({ends})"
