import numpy as np
import pytest
import SimpleITK as sitk

from hilum import load_model
from hilum.datasets.manifest import ScanRecord
from hilum.imaging.io.reading import read_ct
from hilum.imaging.lungs.sides import find_side
from hilum.imaging.lungs.survey import survey_lungs
from hilum.models.training_range import TrainingRange
from tests.support.findings import (
    LEFT,
    NODULE_HU,
    RIGHT,
    chest,
    detector,
    write_multi_frame,
    write_numbered_series,
)


def test_findings_have_their_size_density_and_side():
    left, right, nothing = detector().predict(chest(), threshold=0.2).findings
    for finding, (*_, diameter_mm), side in ((left, LEFT, "left"), (right, RIGHT, "right")):
        assert np.cbrt(6 * finding.volume_mm3 / np.pi) == pytest.approx(diameter_mm, abs=1)
        assert [finding.long_axis_mm, finding.short_axis_mm] == pytest.approx(
            [diameter_mm] * 2, abs=2
        )
        assert (finding.side, finding.mean_hu) == (side, pytest.approx(NODULE_HU, abs=25))
        assert sitk.GetArrayFromImage(finding.mask).sum() * 1.2 * 1.2 * 2 == pytest.approx(
            finding.volume_mm3, abs=0.1
        )
    assert nothing.remark.startswith("It could not be outlined, as ")
    assert (nothing.volume_mm3, nothing.long_axis_mm, nothing.mean_hu, nothing.mask) == (None,) * 4


def test_a_lesion_with_two_marks_has_one_volume():
    _, second = detector([[*LEFT, 0.9], [49, 11, 13, 12, 0.8]]).predict(chest()).findings
    assert (second.volume_mm3, "part of finding 1" in second.remark) == (None, True)


def test_the_slice_is_numbered_as_a_viewer_shows_it(tmp_path):
    from_feet = chest().TransformPhysicalPointToIndex(LEFT[:3])[2] + 1
    sitk.WriteImage(chest(), tmp_path / "up.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(chest(), "RPI"), tmp_path / "down.nii.gz")
    write_numbered_series(tmp_path / "series", chest())
    write_multi_frame(tmp_path / "frames", chest())
    names = "up.nii.gz", "down.nii.gz", "series", "frames"
    best = [detector().predict(tmp_path / name).findings[0] for name in names]
    assert [finding.slice for finding in best] == [from_feet, *[65 - from_feet] * 3]
    assert {(finding.side, finding.measured_slice - finding.slice) for finding in best} == {
        ("left", 0)
    }


def test_a_lung_that_reaches_across_the_midline_keeps_its_side():
    image = sitk.Image(chest())
    image[40:85, 25:35, :] = -850  # the right lung, in front of the heart
    point_mm = np.array(image.TransformIndexToPhysicalPoint((82, 30, 32)))
    assert (point_mm[0] > 5, find_side(image, point_mm)) == (True, "right")


@pytest.mark.parametrize(
    ("image", "remark"),
    [
        (
            lambda: chest((1.2, 1.2, 5.0)),
            "slices are 5 mm thick or apart, and the model was trained on 1 to 2",
        ),
        (lambda: chest(lungs=False), "little or no lung"),
        (lambda: chest()[:, :, 20:], "cut off at the bottom."),
        (lambda: chest()[:, :, :44], "cut off at the top."),
        (lambda: chest()[28:, :, :], "cut off at the side."),
    ],
)
def test_a_scan_unlike_those_of_the_training_is_never_called_clear(image, remark):
    found = detector([]).predict(image())
    assert remark in found.notes[0]
    assert found.summary == "inconclusive"


def test_a_usual_scan_has_no_remark():
    found = detector([]).predict(chest())
    assert (found.notes, found.summary) == ([], "no findings")


def test_thick_slices_are_noticed_even_if_they_overlap(tmp_path):
    for data in write_numbered_series(tmp_path, chest()):
        data.SliceThickness = 5
        data.save_as(data.filename)
    assert "slices are 5 mm thick" in detector().predict(tmp_path).notes[0]


def test_a_gap_that_could_hide_a_nodule_is_noticed(tmp_path):
    for data in write_numbered_series(tmp_path, chest())[19:23]:
        (tmp_path / data.filename).unlink()
    assert detector([]).predict(tmp_path).summary == "inconclusive"


def test_one_lung_alone_and_a_cut_through_emphysema_are_noticed():
    values, spacing_mm = sitk.GetArrayFromImage(chest()), np.array([3, 1.8, 1.8])
    assert survey_lungs(values[:, :, 75:], spacing_mm).cut_off == ["side"]
    one_removed = np.where((np.arange(150) < 75) & (values == -850), 40, values)
    assert survey_lungs(one_removed, spacing_mm).cut_off == []
    assert survey_lungs(np.where(values == -850, -980, values)[25:], spacing_mm).cut_off == [
        "bottom"
    ]


def test_models_without_a_range_still_notice_lungs_that_are_cut_off():
    for model in (detector(threshold=None), load_model("graph-cut")):
        assert model.predict(chest()[:, :, 20:]).notes == ["Its lungs are cut off at the bottom."]


def test_a_model_for_another_body_part_takes_a_chest_for_unusual():
    livers = [ScanRecord(spacing_mm=[1, 1, 2], lungs_ml=ml) for ml in (0, 50, 100)]
    known = TrainingRange.from_records(livers)
    model = detector(
        [], training_range=known, preprocessing={"lungMask": "none", "spacingMm": [3] * 3}
    )
    assert "another body part" in model.predict(chest()).notes[0]
    assert model.predict(chest(lungs=False)).summary == "no findings"


def test_one_odd_scan_in_many_does_not_widen_the_range():
    records = [ScanRecord(spacing_mm=[0.7, 0.7, mm]) for mm in [1] * 150 + [2] * 150 + [10]]
    assert TrainingRange.from_records(records).slice_mm == (1, 2)
    assert TrainingRange.from_records([ScanRecord()]) is None


@pytest.mark.parametrize(("patient", "cut_off"), [("0013", []), ("0023", ["bottom"])])
def test_a_real_scan_without_its_lung_bases_is_noticed(real_data, patient, cut_off):
    image, _ = read_ct(sorted((real_data / f"more_scans/LIDC-IDRI-{patient}").rglob("*.dcm")))
    spacing_mm = np.array(image.GetSpacing()[::-1])
    assert survey_lungs(sitk.GetArrayViewFromImage(image), spacing_mm).cut_off == cut_off
