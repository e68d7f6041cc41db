"""Sorting DICOM files into scans, where SeriesInstanceUID alone would do it wrongly."""

import shutil

import pytest
import SimpleITK as sitk
from pydicom import uid

from hilum.datasets.discovery import FileMetadata, read_metadata, read_metadata_at
from hilum.errors import RefusalError
from tests.support.exports import annotate, body, cases_in, indexed, is_same, scans_in
from tests.support.reading import rewrite
from tests.support.scans import write_dicom

SHARED = {"SeriesInstanceUID": "1.2.3"}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


def write_into(folder, prefix, image, first_number=None, **tags):
    """Add a stack to a folder that may hold others."""
    write_dicom(own := folder / prefix, image, **tags)
    if first_number:
        for _, data in rewrite(own):
            data.InstanceNumber = first_number + int(data.ImagePositionPatient[2] // 2)
    for path in list(own.iterdir()):
        path.rename(folder / f"{prefix}{path.name}")
    own.rmdir()


def holds_just(folder, *images):
    scans = [scan for scan, _ in scans_in(folder)]
    found = [any(is_same(scan, image) for scan in scans) for image in images]
    return len(scans) == len(images) and all(found)


@pytest.mark.parametrize("offset_mm", [0, 0.6, 1])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}),
        ({"TemporalPositionIdentifier": 1}, {"TemporalPositionIdentifier": 2}),
        ({"ConvolutionKernel": "B30f"}, {"ConvolutionKernel": "B70f"}),
        ({"AcquisitionTime": "101500"}, {"AcquisitionTime": "101610"}),
        ({"first_number": 1}, {"first_number": 9}),
    ],
    ids=lambda tags: next(iter(tags)),
)
def test_two_passes_in_one_series_are_two_scans(tmp_path, first, second, offset_mm):
    images = body(), body(start_mm=offset_mm, seed=1)
    write_into(tmp_path, "a", images[0], SliceThickness=2, **SHARED, **first)
    write_into(tmp_path, "b", images[1], SliceThickness=2, **SHARED, **second)
    assert holds_just(tmp_path, *images)


@pytest.mark.parametrize("slices_per_move", [1, 2, 4])
def test_a_scan_that_counts_its_table_moves_is_one_scan(tmp_path, slices_per_move):
    series = write_dicom(tmp_path, body())
    for _, data in rewrite(tmp_path):
        move = int(data.ImagePositionPatient[2]) // 2 // slices_per_move
        data.AcquisitionNumber, data.AcquisitionTime = move + 1, f"10150{move}"
    assert [case.id for case in cases_in(tmp_path)] == [series]
    assert holds_just(tmp_path, body())


def test_slices_where_chest_and_abdomen_overlap_are_not_interleaved(tmp_path):
    write_into(tmp_path, "a", body(16), AcquisitionNumber=1, **SHARED)
    write_into(tmp_path, "b", body(10, start_mm=27, seed=1), AcquisitionNumber=2, **SHARED)
    [(_, notes)] = scans_in(tmp_path)
    assert "Left out 2 slices overlapping another acquisition" in notes[0]


@pytest.mark.parametrize("start_mm", [0, 1, 16], ids=["same place", "interleaved", "adjoining"])
def test_two_patients_under_one_uid_are_two_scans(tmp_path, start_mm):
    images = body(), body(start_mm=start_mm, seed=1)
    write_into(tmp_path, "a", images[0], patient="P1", **SHARED)
    write_into(tmp_path, "b", images[1], patient="P2", **SHARED)
    assert sorted(case.patient for case in cases_in(tmp_path)) == ["P1", "P2"]
    assert holds_just(tmp_path, *images)


@pytest.mark.parametrize("series", ["1.2.3", ""], ids=["shared", "blank"])
@pytest.mark.parametrize("tag", ["StudyInstanceUID", "FrameOfReferenceUID", "SeriesNumber", None])
def test_scans_without_a_uid_of_their_own_are_told_apart(tmp_path, series, tag):
    images = body(), body(start_mm=1, seed=1)
    for number, image in enumerate(images, 1):
        if tag:
            write_into(
                tmp_path, f"s{number}", image, SeriesInstanceUID=series, **{tag: str(number)}
            )
        else:
            write_into(
                tmp_path / f"s{number}", "a", image, first_number=1, SeriesInstanceUID=series
            )
    assert holds_just(tmp_path, *images)


@pytest.mark.parametrize("series", ["1.2.3", ""])
def test_a_series_in_several_folders_or_studies_stays_one_scan(tmp_path, series):
    write_dicom(tmp_path / "a", body(), keep=range(4), SeriesInstanceUID=series)
    write_dicom(tmp_path / "b", body(), keep=range(4, 8), SeriesInstanceUID=series)
    for _, data in rewrite(tmp_path / "a"):
        data.StudyInstanceUID = uid.generate_uid()
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    assert holds_just(tmp_path, body())


def test_a_series_without_a_uid_keeps_its_id_when_it_moves_or_others_arrive(tmp_path):
    write_dicom(tmp_path / "a", body(), SeriesInstanceUID="")
    [alone] = cases_in(tmp_path)
    (tmp_path / "a").rename(tmp_path / "z")
    write_dicom(tmp_path / "b", body(seed=1), patient="P2", SeriesInstanceUID="")
    assert alone.id == next(case.id for case in cases_in(tmp_path) if case.patient == "P1")


@pytest.mark.parametrize("settings", [{}, {"subsets": [0]}])
def test_a_table_that_names_a_shared_uid_labels_neither_scan(tmp_path, settings):
    for seed, patient in enumerate(["P1", "P2"]):
        write_dicom(tmp_path / "subset0" / patient, body(seed=seed), patient=patient, **SHARED)
    annotate(tmp_path, [["1.2.3", 20, 20, 6, 5]])
    cases = indexed(tmp_path, **settings).cases.values()
    assert all("holds several scans" in (case.refusal or "") for case in cases)


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesInstanceUID": ""},
        {"Modality": ""},
        {"Modality": "OT"},
        CAPTURE,
        {**CAPTURE, "Modality": "OT", "RescaleType": "HU"},
        {**CAPTURE, "ImageType": ["DERIVED", "SECONDARY"]},
    ],
    ids=str,
)
def test_ct_with_blank_or_odd_labels_is_read(tmp_path, tags):
    write_dicom(tmp_path, body(), **tags)
    assert holds_just(tmp_path, body())


@pytest.mark.parametrize("keyword", ["SeriesInstanceUID", "Modality"])
def test_ct_that_lacks_a_tag_is_read(tmp_path, keyword):
    write_dicom(tmp_path, body())
    for _, data in rewrite(tmp_path):
        del data[keyword]
    assert holds_just(tmp_path, body())


def test_mr_without_a_modality_is_not_taken_for_ct(tmp_path):
    write_dicom(tmp_path, body(), Modality="", SOPClassUID=uid.MRImageStorage)
    with pytest.raises(RefusalError, match="only CT is read"):
        scans_in(tmp_path)


def test_a_file_that_ends_before_its_series_is_still_damaged(tmp_path):
    write_dicom(tmp_path, body())
    content = (tmp_path / "000.dcm").read_bytes()
    (tmp_path / "000.dcm").write_bytes(content[: content.index(b"\x20\x00\x0e\x00")])
    assert ["damaged" in (case.refusal or "") for case in cases_in(tmp_path)].count(True) == 1


@pytest.mark.parametrize("series", [{}, SHARED], ids=["own series", "same series"])
@pytest.mark.parametrize("tags", [{"ImagePositionPatient": None}, {}], ids=["nowhere", "placed"])
def test_a_screenshot_is_passed_over(tmp_path, series, tags):
    write_into(tmp_path, "a", body(), **SHARED)
    write_into(tmp_path, "b", body(seed=1), keep=[3], **CAPTURE, **series, **tags)
    assert holds_just(tmp_path, body())


def test_headers_that_an_earlier_version_stored_are_read_again(tmp_path):
    write_dicom(tmp_path, body(), Modality="")
    source, metadata = read_metadata_at(str(tmp_path))
    stored = {
        key: FileMetadata(stamp=metadata[key].stamp, header={"role": "damaged"}) for key in metadata
    }
    again = read_metadata(source, list(source.entries()), stored)
    assert {known.header.role for known in again.values()} == {"slice"}


def test_ct_in_a_patients_name_does_not_rename_other_scans(tmp_path):
    write_dicom(tmp_path / "a", body(), PatientName="Mister^CT")
    sitk.WriteImage(body(seed=1), tmp_path / "CT_chest.nii.gz")
    annotate(tmp_path, [[cases_in(tmp_path)[0].id, 20, 20, 6, 5]])
    assert "CT_chest" in indexed(tmp_path).cases
