"""The final model's score by group of scans, and the tables that give it by group and by scan."""

from collections.abc import Mapping
from typing import Any

from hilum.datasets.bands import SOURCE, THICKNESS, band_thickness
from hilum.evaluation.test_set import TestSet
from hilum.formats.tables import write_table
from hilum.scoring.breakdown import Breakdown, Group, GroupScore, Measure, break_down
from hilum.scoring.comparison import ScoredScan

FIRST_SOURCE = "first source"
GROUPS_FILE, SCANS_FILE = "group-scores.csv", "scan-scores.csv"
DECIMALS = 6

Groups = Mapping[str, Mapping[str, str]]  # by scan and column


def list_groups(test_set: TestSet) -> Groups:
    """Return each scan's groups, with those that only the run and the scan's voxels can tell."""
    groups = {}
    for scan, case in test_set.manifest.cases.items():
        own, record = {}, test_set.records[scan]
        if test_set.manifest.more_sources:
            own[SOURCE] = case.source or FIRST_SOURCE
        if len(record.spacing_mm) == 3:
            own[THICKNESS] = band_thickness(record.thickness_mm or max(record.spacing_mm))
        groups[scan] = own | case.groups
    return groups


def analyse_errors(test_set: TestSet, scans: Mapping[str, ScoredScan], groups: Groups) -> Breakdown:
    """Break the score down, and write its tables to the step's output."""
    task = test_set.task
    measures = task.reporter.list_measures(test_set, scans)
    measures = measures or [Measure.from_scores(task.plan.METRIC, scans)]
    breakdown = break_down(measures, {scan: one.patient for scan, one in scans.items()}, groups)
    tables = {
        GROUPS_FILE: _tabulate_groups(breakdown),
        SCANS_FILE: _tabulate_scans(test_set, breakdown, scans, groups),
    }
    for name, table in tables.items():
        (test_set.context.output / name).write_text(table, encoding="utf-8")
    return breakdown


def summarise_weaknesses(breakdown: Breakdown) -> list[dict[str, Any]]:
    return [
        {
            "column": one.column,
            "group": one.group.name,
            "measure": one.metric.key,
            "value": one.score.value,
            "others": one.score.others,
        }
        for one in breakdown.weaknesses
    ]


def write_with_groups(header: list[str], rows: list[list[Any]], groups: Groups) -> str:
    """Write a table whose rows begin with a scan's id, and add a column for each kind of group."""
    columns = [*dict.fromkeys(column for row in rows for column in groups[row[0]])]
    titles = [f"{column} (group)" if column.lower() in header else column for column in columns]
    whole = ([*row, *(groups[row[0]].get(column) for column in columns)] for row in rows)
    return write_table([*header, *titles], whole)


def _tabulate_groups(breakdown: Breakdown) -> str:
    def list_cells(group: Group, score: GroupScore) -> list[object]:
        figures = [score.value, *(score.interval or [None] * 2), score.others]
        verdict = "not compared" if score.others is None else "not shown to be worse"
        counts = [group.patients, group.scans, score.count]
        return [*counts, *map(_round, figures), "worse" if score.is_weak else verdict]

    rows = (
        [column, group.name, measure.metric.key, *list_cells(group, score)]
        for column, groups in breakdown.columns.items()
        for group in groups
        for measure, score in zip(breakdown.measures, group.scores, strict=True)
    )
    header = "column group measure patients scans cases value low high others verdict"
    return write_table(header.split(), rows)


def _tabulate_scans(
    test_set: TestSet, breakdown: Breakdown, scans: Mapping[str, ScoredScan], groups: Groups
) -> str:
    folds = {scan: fold.name for fold in test_set.manifest.folds for scan in fold.test}
    rows, counted = [], [*breakdown.units.values()]
    for scan, one in sorted(scans.items()):
        tallies = [measure.tallies[scan] for measure in breakdown.measures]
        counts = [tallies[place][1] for place in counted]
        values = [_round(total / count if count else None) for total, count in tallies]
        rows.append(
            [scan, one.patient, folds[scan], *counts, *values, test_set.records[scan].refusal]
        )
    keys = [measure.metric.key for measure in breakdown.measures]
    header = ["scan", "patient", "fold", *breakdown.units, *keys, "refusal"]
    return write_with_groups(header, rows, groups)


def _round(value: float | None) -> float | None:
    return None if value is None else round(value, DECIMALS)
