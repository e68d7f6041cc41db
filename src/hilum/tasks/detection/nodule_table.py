"""The table with a row for each reference nodule of the test scans."""

from collections.abc import Mapping

from hilum.datasets.manifest import ScanRecord
from hilum.evaluation.error_analysis import list_groups, write_with_groups
from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Floats
from hilum.scoring.matching import MISSED, ScanOutcome
from hilum.tasks.detection.evaluation import MarksByScan

NODULES_FILE = "nodule-scores.csv"
HEADER = "scan patient x_mm y_mm z_mm diameter_mm slice result cause score rank threshold"


def tabulate_nodules(
    test_set: TestSet,
    outcomes: Mapping[str, ScanOutcome],
    marks: MarksByScan,
    thresholds: Mapping[str, float],
) -> str:
    """Write each nodule's result. Its rank is that of its best mark among all marks of its scan."""
    rows = []
    for scan, outcome in outcomes.items():
        record, patient = test_set.records[scan], test_set.manifest.cases[scan].patient
        for place, nodule in enumerate(outcome.nodules.rows()):
            score, threshold = float(outcome.nodule_scores[place]), thresholds[scan]
            result = ["found", ""]
            if score < threshold:
                result = ["missed", _explain_miss(record, place, score)]
            hit: list[float | None] = [None, None]
            if score > MISSED:
                hit = [score, 1 + int((marks[scan].probabilities > score).sum())]
            where = [*nodule.round(3).tolist(), find_slice(record, nodule[:3])]
            rows.append([scan, patient, *where, *result, *hit, threshold])
    return write_with_groups(HEADER.split(), rows, list_groups(test_set))


def find_slice(record: ScanRecord, point_mm: Floats) -> int | None:
    """Return the number by which a viewer shows a point's slice, if the scan was read."""
    return record.slice_numbers.unpack().find(point_mm) if record.slice_numbers else None


def _explain_miss(record: ScanRecord, place: int, score: float) -> str:
    if record.refusal:
        return "scan refused"
    if score > MISSED:
        return "below the threshold"
    return "outside the search region" if place in record.unsearched else "no mark"
