import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from hilum.imaging.nodules.outline import NoOutlineError, outline_nodule

LUNG_HU, TISSUE_HU = -850, 30
CENTRE_MM = np.array([40.2, -19.7, -100.3])
OFF_MM = np.array([0.8, -0.7, 0.6])  # a detector's error


def ball(diameters_mm, at_mm=(0, 0, 0)):
    a, b, c = np.broadcast_to(diameters_mm, 3) / 2
    i, j, k = at_mm
    return lambda x, y, z: ((x - i) / a) ** 2 + ((y - j) / b) ** 2 + ((z - k) / c) ** 2 < 1


def wall(from_mm):
    return lambda x, y, z: x > from_mm


def vessel(diameter_mm, at_mm=0):
    return lambda x, y, z: (x - at_mm) ** 2 + (y - z) ** 2 / 2 < diameter_mm**2 / 4


def scan(*shapes, spacing_mm=(0.7, 0.7, 1.0), side_mm=48, noise_hu=20):
    """Paint shapes, or pairs of a shape and its HU, into lung around CENTRE_MM, as a scanner would."""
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


@pytest.mark.parametrize("marked", [0.75, 1.25])
@pytest.mark.parametrize("diameter_mm", [5, 10, 24])
def test_a_ball_is_measured_from_a_rough_mark(diameter_mm, marked):
    found = outline_nodule(scan(ball(diameter_mm)), CENTRE_MM + OFF_MM, marked * diameter_mm)
    assert found.diameter_mm == pytest.approx(diameter_mm + 0.5, abs=0.7)
    assert found.centre_mm == pytest.approx(CENTRE_MM, abs=0.3)


def test_air_is_not_outlined():
    with pytest.raises(NoOutlineError, match="nothing stands out"):
        outline_nodule(scan(), CENTRE_MM, 8)
