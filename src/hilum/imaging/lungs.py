"""A quick threshold mask of the lungs, generous enough to bound the search for nodules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from hilum.imaging.geometry import Flags

AIR_BELOW_HU = -400
SMALLEST_PART_ML = 50


def threshold_lungs(hu: NDArray[np.int16], voxel_mm: float) -> Flags:
    """The large pockets of air inside the body, with their vessels."""
    parts, _ = ndimage.label(air_in_body(hu))
    volumes_ml = np.bincount(parts.ravel()) * voxel_mm**3 / 1000
    volumes_ml[0] = 0
    return fill_slices((volumes_ml >= SMALLEST_PART_ML)[parts], axis=2)


def air_in_body(hu: NDArray[Any]) -> Flags:
    """Not that of the table. Slices lie along the last axis, and there may be only one."""
    air = hu < AIR_BELOW_HU
    enclosed = air & fill_slices(~air, axis=2)
    # A tight field of view cuts the chest wall, so that no tissue encloses that lung.
    body = _largest(_opened(~air, 1))
    hull = np.stack([_convex_hull(plane) for plane in np.moveaxis(body, 2, 0)], axis=2)
    return (enclosed & hull) | _opened(air & hull & ~enclosed, 3)


def close_and_widen(mask: Flags, voxel_mm: float, closing_mm: float, margin_mm: float) -> Flags:
    """A nodule on the wall is a dent in the mask: closing fills it, and the margin adds room."""
    border = int(closing_mm / voxel_mm) + 1
    dilated = _distance_to(np.pad(mask, border), voxel_mm) <= closing_mm
    closed = _distance_to(~dilated, voxel_mm) > closing_mm
    inner = (slice(border, -border),) * mask.ndim
    return _distance_to(closed[inner], voxel_mm) <= margin_mm


def _distance_to(mask: Flags, voxel_mm: float) -> NDArray[np.float64]:
    return np.asarray(ndimage.distance_transform_edt(~mask, sampling=voxel_mm))


def fill_slices(mask: Flags, axis: int, most_voxels: float = np.inf) -> Flags:
    """With the holes of each slice along `axis` filled."""
    slices = np.moveaxis(mask, axis, 0)
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    gaps, _ = ndimage.label(~slices, in_plane)
    is_filled = np.bincount(gaps.ravel()) <= most_voxels
    is_filled[gaps[:, [0, -1]]] = is_filled[gaps[:, :, [0, -1]]] = False
    return np.moveaxis(slices | is_filled[gaps], 0, axis)


def _opened(mask: Flags, voxels: int) -> Flags:
    """Within each slice, if there are so few that nothing would be left."""
    cross = ndimage.generate_binary_structure(3, 1)
    is_thin = mask.shape[2] <= 2 * voxels
    return np.asarray(ndimage.binary_opening(mask, cross[:, :, 1:2] if is_thin else cross, voxels))


def _largest(mask: Flags) -> Flags:
    parts, _ = ndimage.label(mask)
    return np.asarray(parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax())


def _convex_hull(plane: Flags) -> Flags:
    try:
        edges = ConvexHull(np.argwhere(plane ^ ndimage.binary_erosion(plane))).equations
    except (QhullError, ValueError):  # too few points to span an area
        return plane
    # Each edge bounds each row from one side.
    room = 1e-6 - edges[:, 2] - np.arange(len(plane))[:, None] * edges[:, 0]
    limits, columns = room / np.maximum(np.abs(edges[:, 1]), 1e-12), np.arange(plane.shape[1])
    low, high = (
        limits[:, side].min(axis=1)[:, None] for side in (edges[:, 1] < 0, edges[:, 1] >= 0)
    )
    return np.asarray((-low <= columns) & (columns <= high))
