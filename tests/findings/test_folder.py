"""The tables, page and markups of `hilum predict`."""

import json

import pytest
import SimpleITK as sitk

from hilum.errors import RefusalError
from tests.support.browser import opened
from tests.support.findings import LEFT, MARKS, chest, detector, rows_in, write_numbered_series
from tests.support.in_process import files_in
from tests.support.marks import index_labels, write_markups


@pytest.fixture
def scans(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    sitk.WriteImage(chest(), folder / "a.nii")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_findings_are_the_first_rows_of_detections_with_their_measures(scans, out):
    done = detector(threshold=0.25).predict_to_folder(scans, out)
    marks, findings = rows_in(out / "detections.csv"), rows_in(out / "findings.csv")
    measures = "patient slice side volume_mm3 long_axis_mm short_axis_mm mean_hu remarks"
    assert list(findings[0]) == [*marks[0], *measures.split()]
    assert [{name: row[name] for name in marks[0]} for row in findings] == marks[:3]
    assert [bool(row["volume_mm3"]) for row in findings] == [True, True, False]
    assert "could not be outlined" in findings[2]["remarks"]
    assert done.scans[0].findings[0]["volume_mm3"] == float(findings[0]["volume_mm3"])
    assert list(done.files) == ["detections", "findings", "summary", "index"]


def test_every_output_has_the_remark_on_an_unusual_scan(scans, out):
    sitk.WriteImage(chest()[:, :, 12:], scans / "a.nii")
    (scan,) = detector().predict_to_folder(scans, out).scans
    assert scan.notes == ["Its lungs are cut off at the bottom."]
    for name in ("findings.csv", "summary.csv", "index.html", "a.mrk.json"):
        assert scan.notes[0] in (out / name).read_text()


def test_batches_add_up_and_a_refused_scan_is_listed_until_it_is_mended(scans, out):
    detector().predict_to_folder(scans / "a.nii", out)
    (scans / "b.nii").write_bytes(b"not a scan")
    detector().predict_to_folder(scans / "b.nii", out)
    assert [row["result"] for row in rows_in(out / "summary.csv")] == ["2 findings", "not searched"]
    before = files_in(out)
    detector().predict_to_folder(scans, out)
    assert files_in(out) == before

    sitk.WriteImage(chest(), scans / "b.nii")
    detector().predict_to_folder(scans / "b.nii", out)
    assert [row["seriesuid"] for row in rows_in(out / "findings.csv")] == [*"aabb"]
    assert "not searched" not in (out / "index.html").read_text()


def test_a_scan_that_is_replaced_by_a_refused_one_is_no_longer_called_clear(scans, out):
    detector([]).predict_to_folder(scans, out)
    (scans / "a.nii").write_bytes(b"not a scan")
    detector([]).predict_to_folder(scans, out)
    assert [row["result"] for row in rows_in(out / "summary.csv")] == ["not searched"]


def test_a_long_id_in_another_script_gets_its_files(scans, out):
    (scans / "a.nii").rename(scans / f"{'томография ' * 8}.nii")
    (scan,) = detector().predict_to_folder(scans, out).scans
    assert (scan.result, len(list((out / "pictures").iterdir()))) == ("2 findings", 8)


def test_another_threshold_replaces_the_findings_and_their_pictures(scans, out):
    detector().predict_to_folder(scans, out)
    detector().predict_to_folder(scans, out, threshold=0.8)
    assert len(rows_in(out / "findings.csv")) == 1
    assert sorted(path.name for path in (out / "pictures").iterdir()) == [
        f"a-1-{view}.jpg" for view in ("axial", "coronal", "sagittal", "slice")
    ]


def test_a_refused_model_does_not_put_its_name_on_anothers_findings(scans, out):
    detector().predict_to_folder(scans, out)
    before = files_in(out)
    assert (
        "another model" in detector(digest="b" * 64).predict_to_folder(scans, out).scans[0].reason
    )
    assert files_in(out) == before


@pytest.mark.parametrize("name", ["findings.csv", "index.html", "a.mrk.json"])
def test_a_file_that_a_reader_has_edited_is_kept(scans, out, name):
    detector().predict_to_folder(scans, out)
    (out / name).write_text("mine")
    try:
        (scan,) = detector().predict_to_folder(scans, out, threshold=0.8).scans
        cause = scan.reason
    except RefusalError as refusal:
        cause = str(refusal)
    assert "has changed since it was written" in cause
    assert (out / name).read_text() == "mine"


def test_without_a_threshold_nothing_says_that_there_are_no_findings(scans, out):
    model = detector(threshold=None)
    model.predict_to_folder(scans, out)
    assert not (out / "findings.csv").exists()
    assert rows_in(out / "summary.csv")[0]["result"] == "not assessed"
    page = (out / "index.html").read_text()
    assert ("pass --threshold" in page, "no findings" in page) == (True, False)
    with pytest.raises(RefusalError, match="pass --threshold"):
        model.predict_to_folder(scans, out, writers=["dicom"])
    model.predict_to_folder(scans, out, threshold=0.5)
    assert len(rows_in(out / "findings.csv")) == 2


def test_the_page_lists_patients_worst_first_with_their_pictures(chromium, scans, out):
    tags = {"StudyDate": "20240301", "SeriesNumber": 3, "SeriesDescription": "<b>Lung</b> ForLogs"}
    write_numbered_series(scans / "series", chest(), "=P#1", **tags)
    sitk.WriteImage(chest(), scans / "50% #2.nii")
    (scans / "broken.nii").write_bytes(b"not a scan")
    for name, marks in {
        "a.nii": [],
        "50% #2.nii": MARKS[1:2],
        "series": MARKS,
        "broken.nii": [],
    }.items():
        detector(marks).predict_to_folder(scans / name, out)

    with opened(chromium, out / "index.html", with_files=True) as page:
        assert page.inner_text("#counts") == (
            "4 scans: 2 with findings, 1 with no findings, 1 not searched."
        )
        assert "broken.nii" in page.inner_text("#refused")
        assert page.locator("summary.row b").all_inner_texts() == ["=P#1", "50% #2", "a"]
        assert page.locator("summary.row").first.inner_text().split("\n")[1:3] == [
            "2024-03-01",
            "#3 <b>Lung</b> *",
        ]
        assert page.locator(".finding img").count() == 12
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.fill("#filter", "2024-03")
        assert page.locator(".patient:visible").count() == 1
    assert rows_in(out / "findings.csv")[-1]["patient"] == "'=P#1"
    assert not [name for name, content in files_in(out).items() if b"ForLogs" in content]


@pytest.fixture
def markups(scans, out):
    sitk.WriteImage(chest(), scans / "other.nii")
    roi = {"type": "ROI", "center": LEFT[:3], "size": [9] * 3}
    write_markups(scans / "other.mrk.json", roi)
    detector().predict_to_folder(scans / "a.nii", out)
    return json.loads((out / "a.mrk.json").read_text())["markups"]


def test_markups_show_the_findings_as_rois_of_their_size(markups):
    points, *rois = markups
    assert [point["visibility"] for point in points["controlPoints"]] == [True, True, False, False]
    for roi, mark in zip(rois, MARKS[:2], strict=True):
        assert (roi["type"], roi["locked"]) == ("ROI", False)
        assert roi["center"] == pytest.approx(mark[:3], abs=1)
        assert roi["size"] == pytest.approx([mark[3]] * 3, abs=2.1)


def test_untouched_output_is_no_label_however_it_is_saved(markups, scans, out):
    for name in ("findings.csv", "summary.csv", "a.mrk.json"):
        (scans / name).write_bytes((out / name).read_bytes())
    write_markups(scans / "Finding 1.mrk.json", markups[1] | {"coordinateUnits": "mm"})
    assert "a" not in index_labels(scans).cases


@pytest.mark.parametrize("apart", [False, True])
def test_a_changed_roi_takes_the_place_of_its_mark(markups, scans, apart):
    points, first, second = markups
    first |= {"size": [20, 20, 20], "center": [47, 10, 13]}
    write_markups(scans / "a.mrk.json", points, *([] if apart else [first, second]))
    if apart:  # as Slicer saves them
        write_markups(scans / "Finding 1.mrk.json", first)
        write_markups(scans / "Finding 2.mrk.json", second)
    case = index_labels(scans).cases["a"]
    assert (case.nodules, case.rejected) == ([MARKS[1][:4], [47, 10, 13, 20]], [])


def test_a_deleted_point_is_rejected_although_its_roi_is_left(markups, scans):
    del markups[0]["controlPoints"][1]
    markups[2]["size"][0] += 1
    write_markups(scans / "a.mrk.json", *markups)
    case = index_labels(scans).cases["a"]
    assert (case.nodules, case.rejected) == ([LEFT], [MARKS[1][:4]])


def test_an_roi_that_is_moved_to_another_lesion_leaves_a_rejected_mark(markups, scans):
    first_place, markups[2]["center"] = markups[2]["center"], [-40, 20, 20]
    write_markups(scans / "a.mrk.json", *markups)
    case = index_labels(scans).cases["a"]
    assert [row[:3] for row in case.nodules + case.rejected] == [
        [-40, 20, 20],
        LEFT[:3],
        first_place,
    ]


def test_a_deleted_roi_is_rejected_if_its_file_keeps_others(markups, scans):
    write_markups(scans / "a.mrk.json", *markups[:2])
    case = index_labels(scans).cases["a"]
    assert (case.nodules, case.rejected) == ([LEFT], [MARKS[1][:4]])


def test_a_verdict_column_turns_findings_into_labels(markups, scans, out):
    header, *rows = (out / "findings.csv").read_text().splitlines()
    judged = [f"{header},verdict", f"{rows[0]},accepted", f"{rows[1]},rejected"]
    (scans / "findings.csv").write_text("\n".join(judged))
    case = index_labels(scans).cases["a"]
    assert (case.nodules, case.rejected) == ([LEFT], [MARKS[1][:4]])
