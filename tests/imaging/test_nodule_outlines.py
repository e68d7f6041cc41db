import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.outlines import read_crops, score_crop
from hilum.imaging.nodules.measures import measure_nodule
from hilum.imaging.nodules.outline import NoOutlineError, outline_nodule

LUNG_HU, TISSUE_HU = -850, 30
CENTRE_MM = np.array([40.2, -19.7, -100.3])
OFF_MM = np.array([0.8, -0.7, 0.6])  # a detector's error
RIM_MM = 0.6  # what the blurred rim adds to a diameter


def ball(diameters_mm, at_mm=(0, 0, 0)):
    a, b, c = np.broadcast_to(diameters_mm, 3) / 2
    i, j, k = at_mm
    return lambda x, y, z: ((x - i) / a) ** 2 + ((y - j) / b) ** 2 + ((z - k) / c) ** 2 < 1


def wall(from_mm):
    return lambda x, y, z: x > from_mm


def vessel(diameter_mm, at_mm=0):
    return lambda x, y, z: (x - at_mm) ** 2 + (y - z) ** 2 / 2 < diameter_mm**2 / 4


def scan(*shapes, spacing_mm=(0.7, 0.7, 1.0), side_mm=48, noise_hu=20):
    """Paint shapes, or pairs of a shape and its HU, into lung around CENTRE_MM."""
    size = np.rint(side_mm / np.array(spacing_mm)).astype(int)
    parts = int(np.ceil(spacing_mm[2] / 0.7))  # each slice is the mean of so many
    origin_mm = (0.3 - size / 2) * spacing_mm
    x, y = (origin_mm[axis] + np.arange(size[axis]) * spacing_mm[axis] for axis in (0, 1))
    z = origin_mm[2] + ((np.arange(size[2] * parts) + 0.5) / parts - 0.5) * spacing_mm[2]
    hu = np.full((len(z), len(y), len(x)), LUNG_HU, np.float32)
    for entry in shapes:
        shape, value = entry if isinstance(entry, tuple) else (entry, TISSUE_HU)
        hu[np.broadcast_to(shape(x, y[:, None], z[:, None, None]), hu.shape)] = value
    hu = hu.reshape(size[2], parts, size[1], size[0]).mean(axis=1)
    hu = ndimage.gaussian_filter(hu, 0.4 / np.array(spacing_mm[::-1]))
    hu += np.random.default_rng(0).normal(0, noise_hu, hu.shape)
    ct = sitk.GetImageFromArray(hu)
    ct.SetSpacing(spacing_mm)
    ct.SetOrigin((CENTRE_MM + origin_mm).tolist())
    return ct


def outline(ct, diameter_mm):
    return outline_nodule(ct, CENTRE_MM + OFF_MM, diameter_mm)


@pytest.mark.parametrize("marked", [0.75, 1.25])
@pytest.mark.parametrize("diameter_mm", [5, 10, 24])
def test_a_ball_is_measured_from_a_rough_mark(diameter_mm, marked):
    found = outline(scan(ball(diameter_mm)), marked * diameter_mm)
    assert found.diameter_mm == pytest.approx(diameter_mm + RIM_MM, abs=0.35)
    assert found.centre_mm == pytest.approx(CENTRE_MM, abs=0.3)


TWELVE_MM = {
    "ground glass": ([(ball(12), -680)], {}),
    "ground glass, sharp kernel": ([(ball(12), -650)], {"noise_hu": 120}),
    "part-solid": ([(ball(12), -600), ball(5)], {}),
    "calcified": ([ball(12), (ball(8), 1500)], {}),
    "cavity": ([ball(12), (ball(7), -1000)], {}),
    "thin-walled cavity": ([ball(12), (ball(9.5), -1000)], {}),
    "cavity off the centre": ([ball(12), (ball(6, (2, 0, 0)), -1000)], {}),
    "on the wall": ([ball(12), wall(4.5)], {}),
    "ground glass on the wall": ([(ball(12), -600), wall(5.5)], {}),
    "on a vessel": ([ball(12), vessel(4)], {}),
    "beside a vessel": ([ball(12), vessel(4, at_mm=9)], {}),
    "beside another": ([ball(12), ball(10, (12, 0, 0))], {}),
    "sharp kernel": ([ball(12)], {"noise_hu": 150}),
    "slices of 0.6 mm": ([ball(12)], {"spacing_mm": (0.5, 0.5, 0.6)}),
    "slices of 2.5 mm": ([ball(12)], {"spacing_mm": (0.7, 0.7, 2.5)}),
    "slices of 5 mm": ([ball(12)], {"spacing_mm": (0.7, 0.7, 5)}),
}


@pytest.mark.parametrize("marked_mm", [9.5, 14.5])
@pytest.mark.parametrize("kind", TWELVE_MM)
def test_each_kind_of_nodule_is_outlined_whole_and_alone(kind, marked_mm):
    shapes, settings = TWELVE_MM[kind]
    found = outline(scan(*shapes, **settings), marked_mm)
    assert found.diameter_mm == pytest.approx(12 + RIM_MM, abs=0.5)
    assert found.long_axis_mm == pytest.approx(13, abs=0.8)
    assert found.centre_mm == pytest.approx(CENTRE_MM, abs=1)


def test_a_vessel_fused_to_the_side_is_not_followed():
    found = outline(scan(ball(12), vessel(4, at_mm=7)), 12)
    assert found.diameter_mm == pytest.approx(12 + RIM_MM, abs=0.5)
    assert found.long_axis_mm < 12 + 4  # the part that touches is taken for a lobe


def test_a_nodule_thinner_than_its_slice_is_not_taken_for_a_vessel():
    found = outline(scan(ball(4), spacing_mm=(0.7, 0.7, 5)), 4)
    assert found.long_axis_mm == pytest.approx(4 + RIM_MM, abs=0.7)


def test_a_dome_on_the_wall_ends_near_the_pleura():
    found = outline_nodule(scan(ball(16), wall(0)), CENTRE_MM - [3, 0, 0], 12.7)
    assert found.diameter_mm == pytest.approx(12.7 + RIM_MM, abs=1.5)
    assert found.short_axis_mm < 12


def test_the_axes_are_axial_and_at_right_angles():
    def turned(x, y, z):
        return ball((20, 10, 26))(0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x, z)

    found = outline(scan(turned, spacing_mm=(0.6, 0.8, 1)), 17)
    assert found.long_axis_mm == pytest.approx(20 + RIM_MM, abs=0.8)
    assert found.short_axis_mm == pytest.approx(10 + RIM_MM, abs=0.8)
    (long_mm,), (short_mm,) = (
        np.diff(ends, axis=0) for ends in (found.long_axis_ends_mm, found.short_axis_ends_mm)
    )
    assert abs(long_mm @ [0.8, 0.6, 0]) == pytest.approx(found.long_axis_mm, rel=0.02)
    assert np.linalg.norm(short_mm) == pytest.approx(found.short_axis_mm)
    assert long_mm @ short_mm == pytest.approx(0, abs=1e-6)
    assert np.ptp([found.long_axis_ends_mm[:, 2], found.short_axis_ends_mm[:, 2]]) == 0
    assert found.long_axis_ends_mm.mean(axis=0) == pytest.approx(CENTRE_MM, abs=2.5)


@pytest.mark.parametrize("order", ["LPS", "RAS", "RPI", "PLS"])
def test_the_mask_lies_on_the_scans_grid_and_gives_the_measures(order):
    ct = sitk.DICOMOrient(scan(ball((14, 9, 10)), spacing_mm=(0.6, 0.8, 1.25)), order)
    found = outline(ct, 11)
    shapes = sitk.LabelIntensityStatisticsImageFilter()
    shapes.Execute(sitk.Resample(found.mask, ct, interpolator=sitk.sitkNearestNeighbor), ct)
    corner = ct.TransformPhysicalPointToContinuousIndex(found.mask.GetOrigin())
    assert corner == pytest.approx(np.rint(corner))
    assert found.mask.GetPixelID() == sitk.sitkUInt8
    assert found.volume_mm3 == pytest.approx(shapes.GetPhysicalSize(1))
    assert found.mean_hu == pytest.approx(30, abs=15)
    assert found.centre_mm == pytest.approx(shapes.GetCentroid(1))
    assert found.centre_mm == pytest.approx(CENTRE_MM, abs=0.3)
    assert np.ptp(found.long_axis_ends_mm[:, 0]) == pytest.approx(14, abs=1)


def test_one_voxel_can_be_measured():
    ct = scan()
    found = measure_nodule(ct[5:6, 5:6, 5:6] < 0, ct)
    assert (found.long_axis_mm, found.short_axis_mm) == pytest.approx((0.7, 0.7), abs=0.01)
    assert found.volume_mm3 == pytest.approx(0.49)


def test_a_mass_on_the_wall_is_outlined_on_the_scans_own_grid():
    ct = scan(ball((100, 80, 90)), wall(42), spacing_mm=(1, 1, 0.7), side_mm=130)
    found = outline_nodule(ct, CENTRE_MM + 4 * OFF_MM, 75)
    assert found.mask.GetSpacing() == ct.GetSpacing()
    assert found.diameter_mm == pytest.approx(89.6, abs=2)
    assert found.short_axis_mm == pytest.approx(80, abs=2.5)
    assert found.centre_mm == pytest.approx(CENTRE_MM, abs=1.5)


def test_the_scan_is_not_copied():
    ct = sitk.ConstantPad(scan(ball(8)), [100] * 3, [100] * 3, LUNG_HU)
    outline(ct, 8)  # fills the caches
    tracemalloc.start()
    outline(ct, 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < ct.GetNumberOfPixels() / 4


@pytest.mark.parametrize("marked_mm", [5, 8, 14])
@pytest.mark.parametrize(
    ("shapes", "noise_hu", "reason"),
    [
        ([], 20, "nothing stands out"),
        ([], 150, "nothing stands out"),
        ([wall(-30)], 20, "no lung"),
        ([wall(0)], 20, "wall|border"),
        ([wall(0)], 100, "wall|border"),
        ([vessel(5)], 20, "vessel|nothing stands out"),
        ([vessel(5)], 100, "vessel|nothing stands out"),
    ],
)
def test_what_is_no_nodule_is_not_outlined(shapes, noise_hu, reason, marked_mm):
    with pytest.raises(NoOutlineError, match=reason):
        outline(scan(*shapes, noise_hu=noise_hu), marked_mm)


@pytest.mark.parametrize(("true_mm", "marked_mm"), [(20, 9), (24, 5), (6, 16)])
def test_something_of_quite_another_size_is_not_outlined(true_mm, marked_mm):
    with pytest.raises(NoOutlineError):
        outline(scan(ball(true_mm)), marked_mm)


@pytest.mark.parametrize("kept", [np.s_[:, :, :27], np.s_[:, :, 22:], np.s_[:38], np.s_[:, 30:]])
def test_a_nodule_that_the_scan_cuts_is_not_outlined(kept):
    with pytest.raises(NoOutlineError, match="edge of the scan"):
        outline(scan(ball(14))[kept], 14)


def test_a_nodule_that_only_touches_the_scans_edge_is_outlined():
    found = outline(scan(ball(14))[:, :, :32], 14)
    assert found.diameter_mm == pytest.approx(14 + RIM_MM, abs=0.35)


@pytest.mark.parametrize(
    ("off_mm", "diameter_mm", "reason"),
    [(30, 8, "outside"), (np.nan, 8, "outside"), (0, 400, "too large"), (0, np.nan, "too large")],
)
def test_an_impossible_mark_is_not_outlined(off_mm, diameter_mm, reason):
    with pytest.raises(NoOutlineError, match=reason):
        outline_nodule(scan(ball(8)), CENTRE_MM + off_mm, diameter_mm)


def test_real_nodules_are_outlined_better_than_by_a_threshold(real_data):
    scores = [score_crop(crop) for crop in read_crops(real_data, "tuning", most=60)]
    dice = np.mean([score.dice for score in scores])
    assert dice > 0.8
    assert dice > np.mean([score.baselines[0] for score in scores]) + 0.03
