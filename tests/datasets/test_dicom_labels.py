"""Lesions and masks from DICOM SEG, RTSTRUCT and SR files."""

import os
import shutil
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from hilum.datasets.layouts.masked_images import index_pairs
from hilum.errors import RefusalError
from hilum.formats.findings import read_nodules
from hilum.imaging.io.stack_files import read_mask, read_stack
from hilum.spec.data import DataSpec
from hilum.store import open_store
from tests.support.exports import indexed
from tests.support.label_files import (
    draw_circle,
    paint,
    trace,
    write_report,
    write_rtstruct,
    write_seg,
    write_series,
)

HU = np.random.default_rng(0).choice([-1000, -800, 40], (16, 35, 42))  # no whole bytes of bits
IMAGE = sitk.GetImageFromArray(HU.astype(np.int16))
IMAGE.SetSpacing((0.9, 1.1, 2))
IMAGE.SetOrigin((-30, 12, 105))
IMAGE.SetDirection(Rotation.from_euler("xz", [170, 20], degrees=True).as_matrix().ravel())
SMALL = [*IMAGE.TransformIndexToPhysicalPoint((8, 9, 3)), 8.25]
LARGE = [*IMAGE.TransformIndexToPhysicalPoint((28, 22, 9)), 13]
ORGAN = [*LARGE[:3], 23]


@pytest.fixture
def slices(tmp_path):
    return write_series(tmp_path / "ct", IMAGE)


def find_case(folder, **settings):
    (case,) = indexed(folder, **settings).cases.values()
    return case


def assert_found(rows, *lesions):
    np.testing.assert_allclose(sorted(rows), sorted(lesions), atol=0.5)


def read_drawn_mask(folder, **settings):
    spec = DataSpec(source=str(folder), **settings)
    (case,) = index_pairs(open_store(str(folder)), spec, {}, with_masks=True)[0].cases.values()
    case = type(case).model_validate_json(case.model_dump_json())
    image, mask = case.image_and_mask([folder / key for key in case.files])
    return read_mask(mask, read_stack(image)), case


def paint_upright(*lesions):
    return paint(sitk.DICOMOrient(IMAGE, "LPS"), lesions)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_gives_its_lesions_and_its_mask(tmp_path, slices, kind):
    write_seg(tmp_path / "IM1", slices, paint(IMAGE, [SMALL, LARGE]), kind=kind)
    assert_found(find_case(tmp_path).nodules, SMALL, LARGE)
    assert np.array_equal(read_drawn_mask(tmp_path)[0], paint_upright(SMALL, LARGE) > 0)


@pytest.mark.parametrize("names_series", [True, False])
def test_an_rtstruct_gives_its_tumours_and_not_their_margins(tmp_path, slices, names_series):
    structures = {
        "GTV": trace(IMAGE, SMALL) + trace(IMAGE, LARGE),
        "PTV": trace(IMAGE, ORGAN),
        "Tumor centre": [[LARGE[:3]]],
    }
    write_rtstruct(tmp_path / "rs.dcm", slices, structures, names_series=names_series)
    assert_found(find_case(tmp_path).nodules, SMALL, LARGE)
    assert_found(find_case(tmp_path, structures=["ptv"]).nodules, ORGAN)
    mask, _ = read_drawn_mask(tmp_path, structures=["PTV", "GTV"])
    expected = paint_upright(ORGAN, SMALL, LARGE).clip(max=2)
    assert (mask != expected).sum() < 0.02 * np.count_nonzero(expected)


@pytest.mark.parametrize("rest", ["Lung R - GTV", "BODY-GTV", "Lung_no_GTV", "Lungs (total)-GTV"])
def test_what_is_left_of_an_organ_is_no_tumour(tmp_path, slices, rest):
    structures = {"GTV": trace(IMAGE, SMALL), rest: trace(IMAGE, ORGAN)}
    write_rtstruct(tmp_path / "rs.dcm", slices, structures)
    assert_found(find_case(tmp_path).nodules, SMALL)


def test_a_templates_empty_gtv_does_not_make_a_scan_clear(tmp_path, slices):
    write_rtstruct(tmp_path / "rs.dcm", slices, {"GTV": trace(IMAGE, SMALL)})
    other = write_series(tmp_path / "other", IMAGE, "P2")
    write_rtstruct(tmp_path / "rs2.dcm", other, {"GTV": [], "ITV": trace(IMAGE, LARGE)})
    assert_found(find_case(tmp_path).nodules, SMALL)
    assert any("not used" in note and "rs2.dcm" in note for note in indexed(tmp_path).notes)


def test_a_contour_within_another_is_a_hole(tmp_path, slices):
    write_rtstruct(tmp_path / "rs.dcm", slices, {"Mass": trace(IMAGE, ORGAN) + trace(IMAGE, LARGE)})
    assert_found(find_case(tmp_path).nodules, [*LARGE[:3], (23**3 - 13**3) ** (1 / 3)])
    assert not read_drawn_mask(tmp_path)[0][paint_upright([*LARGE[:3], 12]) > 0].any()


def test_structures_of_unknown_meaning_are_listed_without_the_patients_name(tmp_path, slices):
    structures = {"Heart": trace(IMAGE, LARGE), "ForLogs 1": trace(IMAGE, SMALL)}
    write_rtstruct(tmp_path / "rs.dcm", slices, structures)
    with pytest.raises(RefusalError, match=r"\* 1 \(up to 8 mm\), Heart .*data\.structures"):
        indexed(tmp_path)


def test_readers_within_one_file_are_counted(tmp_path, slices):
    structures = {f"GTV-{size}": trace(IMAGE, [*LARGE[:3], size]) for size in (12, 13, 14)}
    write_rtstruct(tmp_path / "rs.dcm", slices, structures)
    assert_found(find_case(tmp_path, min_readers=3).nodules, LARGE)


def test_a_report_gives_the_lesions_that_are_drawn_in_it(tmp_path, slices):
    circles = [draw_circle(slices, IMAGE, lesion) for lesion in (SMALL, LARGE)]
    write_report(tmp_path / "sr.dcm", slices, circles)
    np.testing.assert_allclose(
        sorted(find_case(tmp_path).nodules), sorted([SMALL, LARGE]), atol=0.01
    )


def test_an_angle_is_no_lesion_and_a_blank_measurement_is_no_damage(tmp_path, slices):
    circles = [draw_circle(slices, IMAGE, lesion) for lesion in (SMALL, LARGE)]
    write_report(tmp_path / "sr.dcm", slices, circles, diameter_mm=30)
    report = pydicom.dcmread(tmp_path / "sr.dcm")
    groups = report.ContentSequence[-1].ContentSequence
    blank, angle = (one for own in groups for one in own.ContentSequence if one.ValueType == "NUM")
    blank.MeasuredValueSequence[0].NumericValue = None
    angle.ConceptNameCodeSequence[0].CodeMeaning = "Cobb angle"
    report.save_as(tmp_path / "sr.dcm")
    assert_found(find_case(tmp_path).nodules, SMALL)


def test_a_point_in_a_report_needs_a_size(tmp_path, slices):
    point = hd.sr.ImageRegion3D("POINT", np.array([SMALL[:3]]), slices[0].FrameOfReferenceUID)
    write_report(tmp_path / "sr.dcm", slices, [point])
    with pytest.raises(RefusalError, match=r"sr\.dcm.*data\.pointDiameterMm"):
        indexed(tmp_path)
    assert_found(find_case(tmp_path, point_diameter_mm=8).nodules, SMALL)
    write_report(tmp_path / "sr.dcm", slices, [point], diameter_mm=8)
    assert_found(find_case(tmp_path).nodules, SMALL)


def test_a_copy_or_a_report_of_an_outline_is_no_further_reader(tmp_path, slices):
    seg = write_seg(tmp_path / "first.dcm", slices, paint(IMAGE, [SMALL, LARGE]))
    shutil.copy(tmp_path / "first.dcm", tmp_path / "copy.dcm")
    write_report(tmp_path / "sr.dcm", slices, seg=seg)
    write_seg(tmp_path / "second.dcm", slices, paint(IMAGE, [LARGE]))
    case = find_case(tmp_path, min_readers=2)
    assert_found(case.nodules, LARGE)
    assert_found(case.excluded, SMALL)

    (agreed, strict), (_, lenient) = (read_drawn_mask(tmp_path, min_readers=n) for n in (2, 1))
    assert np.array_equal(agreed, paint_upright(LARGE))
    assert strict.fingerprint != lenient.fingerprint


def test_label_files_that_are_not_used_are_reported(tmp_path, slices):
    mask = paint(IMAGE, [SMALL])
    write_seg(tmp_path / "reader.dcm", slices, paint(IMAGE, [LARGE]))
    write_seg(tmp_path / "own.dcm", slices, mask, maker="Hilum")
    write_seg(tmp_path / "organ.dcm", slices, mask, names=["Spleen"])
    write_seg(tmp_path / "stray.dcm", write_series(tmp_path / "gone", IMAGE, "P2"), mask)
    shutil.rmtree(tmp_path / "gone")
    (tmp_path / "ForLogs notes.xml").write_text("<notes/>")
    manifest = indexed(tmp_path)
    assert_found(*(case.nodules for case in manifest.cases.values()), LARGE)
    notes = " ".join(manifest.notes)
    for ending in ("is not set: own", "lesion: organ", "drawn on: stray", "* notes.xml"):
        assert ending in notes
    assert "ForLogs" not in notes


@pytest.mark.parametrize("cut", [20, 400])
def test_a_label_file_that_is_cut_short_is_refused(tmp_path, slices, cut):
    write_seg(tmp_path / "seg.dcm", slices, paint(IMAGE, [LARGE]))
    write_rtstruct(tmp_path / "rs.dcm", slices, {"GTV": trace(IMAGE, LARGE)})
    write_report(tmp_path / "sr.dcm", slices, [draw_circle(slices, IMAGE, LARGE)])
    for path in list(tmp_path.glob("*.dcm")):
        path.write_bytes((whole := path.read_bytes())[:-cut])
        with pytest.raises(RefusalError, match=f"{path.name}: it is damaged"):
            indexed(tmp_path)
        path.write_bytes(whole)


@pytest.fixture
def real():
    if "HILUM_TEST_DATA" not in os.environ:
        pytest.skip("HILUM_TEST_DATA is not set")
    return Path(os.environ["HILUM_TEST_DATA"])


@pytest.mark.slow
def test_lidcs_seg_and_sr_files_give_luna16s_nodules(tmp_path, real):
    for folder in ("scans", "outlines/seg", "outlines/sr"):
        for patient in ("LIDC-IDRI-0003", "LIDC-IDRI-0005"):
            shutil.copytree(real / folder / patient, tmp_path / folder / patient)
    expected = read_nodules("", (real / "scans/annotations.csv").read_bytes())
    cases = indexed(tmp_path, min_readers=3).cases
    assert len(cases) == 2
    for scan, case in cases.items():
        found, theirs = np.array(case.nodules), np.array(sorted(expected[scan].rows().tolist()))
        assert np.linalg.norm(found[:, :3] - theirs[:, :3], axis=1).max() < 2
        np.testing.assert_allclose(found[:, 3], theirs[:, 3], rtol=0.25)


@pytest.mark.slow
def test_a_real_structure_set_gives_its_tumour(real):
    ((*centre_mm, diameter_mm),) = find_case(real / "structure_set").nodules
    assert np.linalg.norm(np.subtract(centre_mm, (62, 144, -948))) < 15
    assert 40 < diameter_mm < 80
