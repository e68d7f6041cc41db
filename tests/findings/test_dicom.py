"""The SR and SEG files of `--dicom`."""

import shutil
import warnings

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from hilum import load_model
from hilum.errors import RefusalError
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.seg import measure_seg
from hilum.imaging.io.dicom.sr import read_report
from tests.support.dciodvfy import list_errors
from tests.support.findings import (
    EMPTY_LUNG,
    MARKS,
    chest,
    detector,
    write_multi_frame,
    write_numbered_series,
)
from tests.support.marks import index_labels

pytestmark = pytest.mark.slow


def write_uneven(folder):
    for data in write_numbered_series(folder, chest())[5:15:2]:
        (folder / data.filename).unlink()


SERIES = {
    "plain": lambda folder: write_numbered_series(folder, chest()),
    "flipped": lambda folder: write_numbered_series(folder, sitk.DICOMOrient(chest(), "RPI")),
    "tilted": lambda folder: write_numbered_series(folder, chest(tilt_degrees=15, height_mm=150)),
    "oblong pixels": lambda folder: write_numbered_series(folder, chest((1.0, 1.3, 2.0))),
    "uneven": write_uneven,
    "multi-frame": lambda folder: write_multi_frame(folder, chest()),
    "two multi-frame files": lambda folder: write_multi_frame(folder, chest(), files=2),
}


def predict(model, tmp_path, out="out", **choices):
    """Return the scan's result, and its DICOM results by modality."""
    done = model.predict_to_folder(tmp_path / "scans", tmp_path / out, writers=["dicom"], **choices)
    return done.scans[0], {path.stem: path for path in (tmp_path / out).glob("dicom/**/*.dcm")}


def read_back(tmp_path, *files, **settings):
    """Return the nodules that the label readers find in the files."""
    shutil.rmtree(folder := tmp_path / "scans/results", ignore_errors=True)
    folder.mkdir()
    for file in files:
        shutil.copy(file, folder)
    (case,) = index_labels(tmp_path / "scans", **settings).cases.values()
    return np.array(case.nodules)


def list_references(data):
    return {one.value for one in data.iterall() if one.keyword == "ReferencedSOPInstanceUID"}


def texts_in(file):
    values = (one.value for one in pydicom.dcmread(file).iterall())
    return " ".join(value for value in values if isinstance(value, str))


@pytest.mark.parametrize("kind", SERIES)
def test_results_are_valid_join_their_study_and_give_the_findings_back(kind, tmp_path):
    SERIES[kind](tmp_path / "scans")
    sources = [pydicom.dcmread(path) for path in (tmp_path / "scans").iterdir()]
    scan, files = predict(detector(), tmp_path)
    seg, report = (pydicom.dcmread(files[name]) for name in ("SEG", "SR"))
    for data in (seg, report):
        assert list_errors(data.filename) == []
        assert (data.StudyInstanceUID, data.PatientName) == (
            sources[0].StudyInstanceUID,
            "Not^ForLogs",
        )
        assert (data.ContentQualification, data.DeviceSerialNumber) == ("RESEARCH", "a" * 64)
        own = list_references(data) - {seg.SOPInstanceUID}
        assert own
        assert own <= {source.SOPInstanceUID for source in sources}
    assert report.VerificationFlag == "UNVERIFIED"

    by_uid = {source.SOPInstanceUID: source for source in sources}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        reference = frame.DerivationImageSequence[0].SourceImageSequence[0]
        source = by_uid[reference.ReferencedSOPInstanceUID]
        if "multi-frame" in kind:
            groups = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
            source = groups.PlanePositionSequence[0]
        assert frame.PlanePositionSequence[0].ImagePositionPatient == source.ImagePositionPatient

    expected = sorted(
        [*f["centre_mm"], np.cbrt(6 * f["volume_mm3"] / np.pi)] for f in scan.findings
    )
    given = [[files["SEG"]], [*files.values()], *([] if "multi-frame" in kind else [[files["SR"]]])]
    for chosen in given:
        nodules = read_back(tmp_path, *chosen, accept_predictions=True)
        assert nodules[:, :3] == pytest.approx(np.array(expected)[:, :3], abs=1.5)
        assert nodules[:, 3] == pytest.approx(np.array(expected)[:, 3], rel=0.03)


def test_results_are_no_labels_unless_a_user_accepts_them(tmp_path):
    SERIES["plain"](tmp_path / "scans")
    with pytest.raises(RefusalError, match=r"data\.acceptPredictions"):
        read_back(tmp_path, *predict(detector(), tmp_path)[1].values())


def test_the_same_input_and_model_give_the_same_uids(tmp_path):
    SERIES["plain"](tmp_path / "scans")

    def uids(model, out, **choices):
        results = map(pydicom.dcmread, predict(model, tmp_path, out, **choices)[1].values())
        return {uid for one in results for uid in (one.SOPInstanceUID, one.SeriesInstanceUID)}

    first = uids(detector(), "first")
    for number, path in enumerate(sorted((tmp_path / "scans").iterdir(), reverse=True)):
        path.rename(path.with_name(f"IM{number}"))
    assert (len(first), uids(detector(), "again")) == (4, first)
    assert not first & uids(detector(digest="b" * 64), "other model")
    assert not first & uids(detector(), "other threshold", threshold=0.8)


@pytest.mark.parametrize(
    ("image", "is_clear"), [(chest, True), (lambda: chest()[:, :, 20:], False)]
)
def test_a_scan_without_findings_has_a_report_that_tells_if_it_is_clear(image, is_clear, tmp_path):
    write_numbered_series(tmp_path / "scans", image())
    _, files = predict(detector([]), tmp_path)
    assert (list(files), list_errors(files["SR"])) == (["SR"], [])
    assert read_report(files["SR"]).is_clear == is_clear
    assert ("lungs are cut off" in texts_in(files["SR"])) != is_clear


def test_a_finding_without_an_outline_is_reported_without_a_size(tmp_path):
    SERIES["plain"](tmp_path / "scans")
    _, files = predict(detector([[*EMPTY_LUNG, 0.9]]), tmp_path)
    (group,) = read_report(files["SR"]).groups
    assert (list(files), list_errors(files["SR"]), group.diameter_mm) == (["SR"], [], None)
    assert "Nodule 1: It could not be outlined" in texts_in(files["SR"])


@pytest.mark.parametrize(
    ("characters", "name"),
    [
        ("ISO_IR 100", "Müller^Jörg"),
        ("\\ISO 2022 IR 87", "Yamada^Tarou=山田^太郎"),
        ("", "JANE DOE"),
    ],
)
def test_untidy_headers_give_valid_results_and_no_name_in_a_warning(
    characters, name, tmp_path, caplog
):
    tags = {"SpecificCharacterSet": characters, "PatientName": name}
    with quiet_pydicom():
        for data in write_numbered_series(tmp_path / "scans", chest((2.0, 2.0, 4.0)), **tags):
            del data.AccessionNumber, data.FrameOfReferenceUID, data.SliceThickness, data.StudyID
            data.PatientSex, data.PatientBirthDate = "UNKNOWN", "00000000"
            data.StudyDate, data.StudyTime = "2024.03.01", "12:30:00"
            data.save_as(data.filename)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _, files = predict(detector([*MARKS, [-95, 0, 0, 5, 0.6]]), tmp_path)
    assert name not in f"{[str(one.message) for one in caught]} {caplog.text}"
    assert [list_errors(file) for file in files.values()] == [[], []]
    for data in map(pydicom.dcmread, files.values()):
        assert (data.PatientName, data.StudyDate) == (name, "20240301")


def test_scans_that_were_moved_are_not_refused_for_the_date_of_their_results(tmp_path):
    SERIES["plain"](tmp_path / "scans")
    predict(detector(), tmp_path)
    for path in list((tmp_path / "scans").iterdir()):
        path.rename(path.with_suffix(".ima"))
    assert predict(detector(), tmp_path)[0].accepted


def test_a_scan_that_is_no_series_keeps_its_other_results_and_says_so(tmp_path):
    (tmp_path / "scans").mkdir()
    sitk.WriteImage(chest(), tmp_path / "scans/a.nii")
    scan, files = predict(detector(), tmp_path)
    assert (scan.result, files) == ("2 findings", {})
    assert scan.notes == ["It has no DICOM results, as it is not a DICOM series."]


@pytest.mark.parametrize("kind", ["flipped", "tilted", "multi-frame"])
def test_a_lung_mask_becomes_a_seg_with_the_same_volumes(kind, tmp_path):
    SERIES[kind](tmp_path / "scans")
    scan, files = predict(load_model("graph-cut"), tmp_path)
    assert (list(files), list_errors(files["SEG"])) == (["SEG"], [])
    drawing = measure_seg(files["SEG"])
    for lung, x_mm in zip(drawing.structures, (-42, 42), strict=True):
        assert lung.pieces[0].centre == pytest.approx((x_mm, 0, 0), abs=1)
        volume_ml = lung.pieces[0].size * drawing.step_mm / 1000
        assert volume_ml == pytest.approx(scan.volumes_ml[lung.name], rel=0.01)


def test_an_empty_mask_is_a_valid_seg_with_its_remark(tmp_path):
    write_numbered_series(tmp_path / "scans", chest(lungs=False))
    _, files = predict(load_model("graph-cut"), tmp_path)
    assert list_errors(files["SEG"]) == []
    assert "little or no lung" in pydicom.dcmread(files["SEG"]).ImageComments
