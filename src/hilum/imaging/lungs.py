"""A quick threshold mask of the lungs, generous enough to bound the search for nodules."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from hilum.imaging.geometry import Flags

AIR_BELOW_HU = -400
SMALLEST_PART_ML = 50


def threshold_lungs(hu: NDArray[np.int16], voxel_mm: float) -> Flags:
    """The large pockets of air inside the body, with their vessels."""
    air = hu < AIR_BELOW_HU
    enclosed = air & _fill_slices(~air)
    # A tight field of view cuts the chest wall, so that no tissue encloses that lung.
    body = _largest(ndimage.binary_opening(~air))
    hull = np.stack([_convex_hull(plane) for plane in np.moveaxis(body, 2, 0)], axis=2)
    cut_open = ndimage.binary_opening(air & hull & ~enclosed, iterations=3)

    parts, _ = ndimage.label((enclosed & hull) | cut_open)
    volumes_ml = np.bincount(parts.ravel()) * voxel_mm**3 / 1000
    volumes_ml[0] = 0
    return _fill_slices((volumes_ml >= SMALLEST_PART_ML)[parts])


def close_and_widen(mask: Flags, voxel_mm: float, closing_mm: float, margin_mm: float) -> Flags:
    """A nodule on the wall is a dent in the mask: closing fills it, and the margin adds room."""
    border = int(closing_mm / voxel_mm) + 1
    dilated = _distance_to(np.pad(mask, border), voxel_mm) <= closing_mm
    closed = _distance_to(~dilated, voxel_mm) > closing_mm
    inner = (slice(border, -border),) * 3
    return _distance_to(closed[inner], voxel_mm) <= margin_mm


def _distance_to(mask: Flags, voxel_mm: float) -> NDArray[np.float64]:
    return np.asarray(ndimage.distance_transform_edt(~mask, sampling=voxel_mm))


def _fill_slices(mask: Flags) -> Flags:
    in_plane = ndimage.generate_binary_structure(2, 1)[:, :, None]
    return np.asarray(ndimage.binary_fill_holes(mask, in_plane))


def _largest(mask: Flags) -> Flags:
    parts, _ = ndimage.label(mask)
    return np.asarray(parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax())


def _convex_hull(plane: Flags) -> Flags:
    try:
        edges = ConvexHull(np.argwhere(plane ^ ndimage.binary_erosion(plane))).equations
    except (QhullError, ValueError):  # too few points to span an area
        return plane
    points = np.moveaxis(np.indices(plane.shape), 0, -1)
    return np.asarray((points @ edges[:, :2].T + edges[:, 2] <= 1e-6).all(axis=-1))
