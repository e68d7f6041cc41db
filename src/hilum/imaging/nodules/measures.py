"""A nodule's outline and its measures. Every measure is taken from the mask's own voxels."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hilum.imaging.geometry import Flags, Floats
from hilum.imaging.structures import compute_diameter
from hilum.imaging.voxel_grid import VoxelGrid

_ANGLES = np.radians(np.arange(0, 180, 3))
CALIPERS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
RIM_MM = 1.5
CHORDS, CHORD_SAMPLES = 41, 201  # tried for the short axis


@dataclass(frozen=True)
class NoduleOutline:
    mask: sitk.Image  # of uint8, on a crop of the scan's own grid
    centre_mm: Floats
    volume_mm3: float
    diameter_mm: float  # of a sphere of that volume
    long_axis_mm: float  # the longest line across the outline in any axial slice
    short_axis_mm: float  # the longest at right angles to it, in the same slice
    long_axis_ends_mm: Floats  # (2, 3), LPS
    short_axis_ends_mm: Floats
    mean_hu: float  # within the rim, which is blurred with the lung around it. A cavity counts


def measure_nodule(mask: sitk.Image, ct: sitk.Image) -> NoduleOutline:
    """Measure a mask that is not empty and lies on a crop of the grid of `ct`."""
    grid, inside = VoxelGrid.from_image(mask), sitk.GetArrayViewFromImage(mask) > 0
    corner = ct.TransformPhysicalPointToIndex(mask.GetOrigin())
    box = tuple(slice(low, low + count) for low, count in zip(corner, grid.size, strict=True))
    volume_mm3 = float(inside.sum() * grid.voxel_mm3)
    pixel_mm = grid.spacing_mm[:2]
    lines = {k: _find_long_axis(plane, pixel_mm) for k, plane in enumerate(inside) if plane.any()}
    k = max(lines, key=lambda k: (round(_length(lines[k]), 3), inside[k].sum()))
    long_ends_mm, short_ends_mm = (
        grid.to_world(np.column_stack([ends_mm / pixel_mm, [k, k]]))
        for ends_mm in (lines[k], _find_short_axis(inside[k], pixel_mm, lines[k]))
    )
    return NoduleOutline(
        mask=mask,
        centre_mm=grid.to_world(np.array(ndimage.center_of_mass(inside))[::-1]),
        volume_mm3=volume_mm3,
        diameter_mm=compute_diameter(volume_mm3),
        long_axis_mm=_length(long_ends_mm),
        short_axis_mm=_length(short_ends_mm),
        long_axis_ends_mm=long_ends_mm,
        short_axis_ends_mm=short_ends_mm,
        mean_hu=float(sitk.GetArrayViewFromImage(ct)[box[::-1]][_find_core(inside, grid)].mean()),
    )


def _find_core(inside: Flags, grid: VoxelGrid) -> Flags:
    """Return the voxels that lie deeper than the rim or, in a small nodule, than half its depth."""
    depths_mm = ndimage.distance_transform_edt(np.pad(inside, 1), grid.spacing_mm[::-1])
    rim_mm = min(RIM_MM + grid.spacing_mm.max() / 2, depths_mm.max() / 2)
    return np.asarray(depths_mm[1:-1, 1:-1, 1:-1] > rim_mm)


def _length(ends_mm: Floats) -> float:
    return float(np.linalg.norm(ends_mm[1] - ends_mm[0]))


def _find_long_axis(plane: Flags, pixel_mm: Floats) -> Floats:
    """Return the two points of a slice's outline that lie farthest apart, as rows of x and y."""
    # The outline joins the middles of the pixels' edges. Their corners would overstate diagonals.
    edges = [
        np.argwhere(np.diff(plane.T, axis=axis, prepend=False, append=False)) - half
        for axis, half in enumerate(np.eye(2) / 2)
    ]
    points_mm = np.concatenate(edges) * pixel_mm
    along_mm = points_mm @ CALIPERS
    widest = along_mm[:, np.ptp(along_mm, axis=0).argmax()]
    return np.asarray(points_mm[[widest.argmin(), widest.argmax()]])


def _find_short_axis(plane: Flags, pixel_mm: Floats, long_ends_mm: Floats) -> Floats:
    """Return the ends of the longest line across the outline at right angles to the long axis."""
    long_mm = long_ends_mm[1] - long_ends_mm[0]
    shares = np.linspace(0, 1, CHORDS)
    shares = shares[np.argsort(abs(shares - 0.5), kind="stable")]  # a tie goes to the middle
    feet_mm = long_ends_mm[0] + np.outer(shares, long_mm)
    across_mm = np.outer(np.linspace(-1, 1, CHORD_SAMPLES), [-long_mm[1], long_mm[0]])
    points_mm = feet_mm[:, None] + across_mm
    pixels = np.moveaxis(points_mm / pixel_mm, -1, 0)
    inside = ndimage.map_coordinates(plane.T, pixels, float, order=1, mode="grid-constant") >= 0.5
    first, last = inside.argmax(axis=1), CHORD_SAMPLES - 1 - inside[:, ::-1].argmax(axis=1)
    longest = np.where(inside.any(axis=1), last - first, -1).argmax()
    return np.asarray(points_mm[longest, [first[longest], last[longest]]])
