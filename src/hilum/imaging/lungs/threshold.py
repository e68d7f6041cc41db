"""A quick threshold mask of the lungs, generous enough to bound the search for nodules."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from hilum.imaging.geometry import Flags

AIR_BELOW_HU = -400
LUNG_HU = -850
SMALLEST_PART_ML = 50


def threshold_lungs(hu: NDArray[np.int16], voxel_mm: float) -> Flags:
    """Mask the large pockets of air inside the body, with their vessels."""
    parts, _ = ndimage.label(find_air_in_body(hu))
    volumes_ml = np.bincount(parts.ravel()) * voxel_mm**3 / 1000
    volumes_ml[0] = 0
    return fill_slices((volumes_ml >= SMALLEST_PART_ML)[parts], axis=2)


def find_air_in_body(hu: NDArray[Any]) -> Flags:
    """Mask the air in the body, not in the table. The last axis has the slices, one or more."""
    air = hu < AIR_BELOW_HU
    enclosed = air & fill_slices(~air, axis=2)
    # A tight field of view cuts the chest wall, so that no tissue encloses that lung.
    body = keep_largest(_apply_opening(~air, 1))
    hull = np.stack([convex_hull(plane) for plane in np.moveaxis(body, 2, 0)], axis=2)
    return (enclosed & hull) | _apply_opening(air & hull & ~enclosed, 3)


def find_air_in_stack(hu: NDArray[Any]) -> Flags:
    """Find the air in the body, in slices that lie along the first axis."""
    return np.moveaxis(find_air_in_body(np.moveaxis(hu, 0, 2)), 2, 0)


def close_and_dilate(mask: Flags, voxel_mm: float, closing_mm: float, margin_mm: float) -> Flags:
    """Close the mask to fill the dents that nodules on the wall make, then add a margin."""
    border = int(closing_mm / voxel_mm) + 1
    radius = closing_mm / voxel_mm
    dilated = _dilate_by_ball(np.pad(mask, border), radius)
    closed = ~_dilate_by_ball(~dilated, radius)
    inner = (slice(border, -border),) * mask.ndim
    return _dilate_by_ball(closed[inner], margin_mm / voxel_mm)


def _dilate_by_ball(mask: Flags, radius: float) -> Flags:
    """Dilate by a ball, adding up squared distances axis by axis, only as far as its radius."""
    far = int(radius**2 + 1e-9) + 1
    squared = np.multiply(~mask, far, dtype=np.min_scalar_type(2 * far))
    for _ in range(mask.ndim):
        before = np.ascontiguousarray(np.moveaxis(squared, -1, 0))
        squared = before.copy()
        for shift in range(1, math.isqrt(far - 1) + 1):
            np.minimum(squared[shift:], before[:-shift] + shift**2, out=squared[shift:])
            np.minimum(squared[:-shift], before[shift:] + shift**2, out=squared[:-shift])
    return np.asarray(squared < far)


def fill_slices(mask: Flags, axis: int, most_voxels: float = np.inf) -> Flags:
    """Fill the holes of up to `most_voxels` in each slice along `axis`."""
    slices = np.moveaxis(mask, axis, 0)
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    gaps, _ = ndimage.label(~slices, in_plane)
    is_filled = np.bincount(gaps.ravel()) <= most_voxels
    is_filled[gaps[:, [0, -1]]] = is_filled[gaps[:, :, [0, -1]]] = False
    return np.moveaxis(slices | is_filled[gaps], 0, axis)


def _apply_opening(mask: Flags, voxels: int) -> Flags:
    """Apply a morphological opening: in 3D, or by slice if 3D would erase so few slices."""
    axes = 2 if mask.shape[2] <= 2 * voxels else 3
    background = np.pad(~mask, 1, constant_values=True)
    eroded = ~_dilate_by_cross(background, voxels, axes)[1:-1, 1:-1, 1:-1]
    return _dilate_by_cross(eroded, voxels, axes)


def _dilate_by_cross(mask: Flags, voxels: int, axes: int) -> Flags:
    """Dilate by a cross in the first `axes` axes. SciPy's dilation is much slower."""
    for _ in range(voxels):
        before, mask = mask, mask.copy()
        for axis in range(axes):
            old, new = before.swapaxes(0, axis), mask.swapaxes(0, axis)
            new[1:] |= old[:-1]
            new[:-1] |= old[1:]
    return mask


def keep_largest(mask: Flags) -> Flags:
    parts, _ = ndimage.label(mask)
    return np.asarray(parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax())


def convex_hull(plane: Flags) -> Flags:
    rows = np.flatnonzero(plane.any(axis=1))
    ends = np.r_[plane[rows].argmax(axis=1), plane.shape[1] - 1 - plane[rows, ::-1].argmax(axis=1)]
    try:
        edges = ConvexHull(np.column_stack([np.tile(rows, 2), ends])).equations
    except (QhullError, ValueError):  # too few points to span an area
        return plane
    # Each edge bounds each row from one side.
    room = 1e-6 - edges[:, 2] - np.arange(len(plane))[:, None] * edges[:, 0]
    limits = room / np.maximum(np.abs(edges[:, 1]), 1e-12)
    low = limits[:, edges[:, 1] < 0].min(axis=1, keepdims=True)
    high = limits[:, edges[:, 1] >= 0].min(axis=1, keepdims=True)
    columns = np.arange(plane.shape[1])
    return np.asarray((-low <= columns) & (columns <= high))
