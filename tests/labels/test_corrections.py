import json

import pytest
import SimpleITK as sitk

from hilum.imaging.geometry import Marks
from hilum.tasks.detection.findings.markups import build_slicer_markups
from hilum.tasks.detection.prediction import Nodules
from tests.support.marks import index_labels, lung_image, markup, write_markups

ROWS = [[-15.0 + 12 * (n % 3), -10 + 9 * (n // 3), -80, 4] for n in range(12)]


@pytest.fixture
def review(tmp_path):
    """Return what saves a point list for the scan `new`, and reads that scan's case, if any."""
    for name in ("old", "new"):
        sitk.WriteImage(lung_image(), tmp_path / f"{name}.nii.gz")
    write_markups(tmp_path / "old.mrk.json", markup("Line", [0, 0, -80], [8, 0, -80]))

    def save(points):
        write_markups(tmp_path / "new.mrk.json", points)
        return index_labels(tmp_path).cases.get("new")

    return save


def predicted(rows=ROWS):
    marks = Marks.from_rows([[*row, 0.9 - n / 20] for n, row in enumerate(rows)])
    return json.loads(build_slicer_markups("new", Nodules(marks)))["markups"][0]


def as_released(points):
    del points["measurements"]
    for point in points["controlPoints"]:
        del point["description"]
        point["locked"] = True
    return points


@pytest.mark.parametrize("rows", [ROWS, ROWS[:1], []])
def test_unreviewed_marks_are_no_labels(review, rows):
    assert review(predicted(rows)) is None
    assert review(as_released(predicted(rows))) is None
    assert review(predicted(rows) | {"coordinateUnits": "mm", "display": {}}) is None


def test_showing_all_marks_or_deleting_an_unseen_one_is_no_review(review):
    for points in (predicted(), as_released(predicted())):
        del points["controlPoints"][10]
        points["controlPoints"][10]["visibility"] = True
        assert review(points) is None


def test_kept_moved_and_added_marks_are_nodules_and_deleted_ones_are_rejected(review):
    points = predicted()
    kept, nudged, dragged, hidden, renamed = points["controlPoints"][:5]
    nudged["position"][2] += 1
    dragged["position"][2] += 20
    hidden["visibility"] = False
    renamed["label"] = "false positive"
    added = {"label": "new-13 7 mm", "position": [10, 10, -95]}
    del points["controlPoints"][5:10]
    points["controlPoints"].append(added)

    case = review(points)
    expected = [[*point["position"], 4] for point in (kept, nudged, dragged)]
    assert case.nodules == sorted([*expected, [10, 10, -95, 7]])
    assert case.rejected == sorted([ROWS[2], *ROWS[4:10]])
    assert case.excluded == [ROWS[3]]


def test_deleting_every_mark_leaves_a_clear_scan_with_hard_negatives(review):
    case = review(predicted() | {"controlPoints": []})
    assert (case.nodules, case.rejected) == ([], sorted(ROWS[:10]))


def test_locking_the_list_confirms_its_marks(review):
    assert review(predicted(ROWS[:2]) | {"locked": True}).nodules == ROWS[:2]


def test_a_corrected_file_of_the_released_version_is_a_label(review):
    points = as_released(predicted())
    del points["controlPoints"][1:10]
    assert review(points).nodules == ROWS[:1]
