"""How much lung a CT volume holds, and where its edges cut the lungs off."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hilum.imaging.geometry import Flags, Floats
from hilum.imaging.lungs.threshold import AIR_BELOW_HU, threshold_lungs

VOXEL_MM = 4.0
GAS_BELOW_HU = -950  # the median of the trachea and of bowel gas, but not of lung
LARGEST_GAS_CM2 = 50
SMALLEST_LUNG_SHARE = 0.2  # of the largest pocket of air. Smaller ones are bowel gas
SMALLEST_CUT_CM2 = {"top": 12, "bottom": 12, "side": 40}


class LungSurvey(NamedTuple):
    volume_ml: float
    cut_off: list[str]  # any of top, bottom and side


def survey_lungs(values: NDArray[Any], spacing_mm: Floats) -> LungSurvey:
    """Survey a volume in HU that is indexed [slice, row, column], with its slices going up."""
    counts = np.maximum(np.rint(values.shape * spacing_mm / VOXEL_MM), 1).astype(int)
    picks = [
        np.rint(np.linspace(0, n - 1, c)).astype(int)
        for n, c in zip(values.shape, counts, strict=True)
    ]
    hu = values[np.ix_(*picks)].T.astype(np.int16)
    parts, _ = ndimage.label(threshold_lungs(hu, VOXEL_MM))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    lungs = (sizes > SMALLEST_LUNG_SHARE * sizes.max())[parts]

    outside = np.pad(~lungs & (hu < AIR_BELOW_HU), [(1, 1), (1, 1), (0, 0)], constant_values=True)
    in_plane = ndimage.generate_binary_structure(2, 1)[:, :, None]
    beside_outside = ndimage.binary_dilation(outside, in_plane)[1:-1, 1:-1]
    cuts = {
        "top": hu[:, :, -1][lungs[:, :, -1]],
        "bottom": hu[:, :, 0][lungs[:, :, 0]],
        "side": hu[lungs & beside_outside],
    }
    cut_off = [name for name, cut in cuts.items() if _is_lung(cut, SMALLEST_CUT_CM2[name])]
    if "side" not in cut_off and _has_room_for_one_lung(lungs):
        cut_off.append("side")
    return LungSurvey(float(lungs.sum() * VOXEL_MM**3 / 1000), cut_off)


def _is_lung(cut_hu: NDArray[np.int16], smallest_cm2: float) -> bool:
    area_cm2 = cut_hu.size * VOXEL_MM**2 / 100
    is_large = area_cm2 > LARGEST_GAS_CM2  # and so lung, though emphysema is as dark as gas
    return bool(area_cm2 > smallest_cm2 and (is_large or np.median(cut_hu) > GAS_BELOW_HU))


def _has_room_for_one_lung(lungs: Flags) -> bool:
    """Tell a reconstruction that is aimed at one lung, which alone is deeper than it is wide."""
    if not lungs.any():
        return False
    width, depth, _ = np.ptp(np.argwhere(lungs), axis=0)
    return bool(width < depth and len(lungs) < 2.2 * width)
