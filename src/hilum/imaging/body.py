"""Finding the body in a CT slice of any window, apart from the air, the table and marks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hilum.imaging.geometry import Flags
from hilum.imaging.lungs.threshold import close_and_dilate, convex_hull

THINNEST_WALL, THINNEST_LUNG = 0.02, 0.1  # of the slice's width
LEAST_PART = 0.25  # of the largest part's area
CHEST_WIDTH_MM, CLOSING_MM, MARGIN_MM = 350, 20, 6
BRIGHTEST_LUNG = 0.8  # of soft tissue, so that ground glass counts as lung


def find_body(plane: NDArray[Any]) -> Flags:
    """Return the body, with its lungs and gas, in a slice (rows, columns) in which air is dark."""
    tissue = _threshold(plane)
    # The table's thin lines may touch the back, and enclose some air.
    solid = convex_hull(_keep_large_parts(_open(tissue, THINNEST_WALL)))
    body = _keep_large_parts(_open(ndimage.binary_fill_holes(tissue) & solid, THINNEST_WALL))
    # A lung that the field of view cuts open is no hole, but a wide pocket in the outline.
    body = ndimage.binary_fill_holes(body | _open(convex_hull(body) & ~body, THINNEST_LUNG))
    # The outermost pixels are partly air, and would tell its grey.
    return np.asarray(ndimage.binary_erosion(body))


def measure_tissue_grey(plane: NDArray[Any], body: Flags) -> float:
    """Return the value of soft tissue, or 0 without a body."""
    return float(np.quantile(plane[body], 0.75)) if body.any() else 0


def find_lungs(plane: NDArray[Any], body: Flags) -> Flags:
    """Return the dark parts of the body, widened to hold their vessels and lesions on the wall."""
    dark = body & (plane < BRIGHTEST_LUNG * measure_tissue_grey(plane, body))
    dark = ndimage.binary_propagation(_open(dark, THINNEST_WALL), np.ones((3, 3), bool), dark)
    return close_and_dilate(dark, CHEST_WIDTH_MM / max(plane.shape), CLOSING_MM, MARGIN_MM)


def has_two_lungs(plane: NDArray[Any]) -> bool:
    """Tell whether tissue of an even grey encloses a wide and very dark part on each side."""
    body = find_body(plane)
    grey = measure_tissue_grey(plane, body)
    dark = ndimage.uniform_filter(plane.astype(float), max(len(plane) // 32, 1)) < 0.6 * grey
    cores = np.array_split(
        _open(dark & ndimage.binary_fill_holes(_threshold(plane)), THINNEST_LUNG * 0.7), 2, axis=1
    )
    rest = plane[body & ~dark]
    return all(half.any() for half in cores) and bool(np.mean(abs(rest - grey) < 0.1 * grey) > 0.5)


def _keep_large_parts(mask: Flags) -> Flags:
    parts, _ = ndimage.label(mask)
    areas = np.bincount(parts.ravel(), minlength=2)[1:]
    return np.asarray(np.r_[False, areas >= LEAST_PART * areas.max()][parts])


def _threshold(plane: NDArray[Any]) -> Flags:
    """Cut midway between the means of both sides (Ridler and Calvard, 1978)."""
    bright = plane > np.quantile(plane, 0.97) / 2
    for _ in range(5):
        if bright.any() and not bright.all():
            bright = plane > (plane[bright].mean() + plane[~bright].mean()) / 2
    return np.asarray(bright)


def _open(mask: Flags, width: float) -> Flags:
    """Remove what is thinner than a share of the slice's width."""
    pixels = round(width * max(mask.shape)) // 2 * 2 + 1
    return np.asarray(ndimage.grey_opening(mask, (max(pixels, 3),) * 2, mode="constant"))
