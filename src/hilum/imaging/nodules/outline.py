"""Outlining the nodule under a mark. Arrays and positions here are in [z, y, x] order."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hilum.errors import HilumError
from hilum.imaging.geometry import Flags, Floats, Indices
from hilum.imaging.nodules.measures import NoduleOutline, measure_nodule
from hilum.imaging.nodules.rays import cast_rays, interpolate_rays
from hilum.imaging.nodules.surface import REACH, Surface, fit_surface
from hilum.imaging.stacks import Values
from hilum.imaging.voxel_grid import VoxelGrid

SMALLEST_MM, LARGEST_MM = 3, 150  # of a mark
MOST_VOXELS_ACROSS = 40  # a larger mark is outlined on every second or third voxel

DENSEST_LUNG_HU, SOLID_HU, CALCIUM_HU = -400, 100, 200
CORE_PERCENTILE = 74  # of the values within the mark, which also holds some lung
CAVITY_HU = 300  # how much denser than its middle a cavity's wall is
BLURS = (0.45, 1, 2)  # in pixels; the least is taken that lifts the nodule out of the noise
LEAST_CONTRAST_HU, LEAST_CONTRAST_TO_NOISE = 50, 3

# Radiologists outline a nodule's blurred rim too. So the edge lies nearer to the lung's density
# than halfway, and voxels a little beyond the surface count, the farther the denser they are.
EDGE = 0.42
RIM_MM = 0.3

LEAST_BORDER, LEAST_FACING = 0.33, 0.05  # under 1 in 100 real nodules falls short of these
SIZE_RATIOS = (0.55, 1.6)  # of the outline's diameter to the mark's
OUTGROWN = 1.35  # beyond this ratio the rays may have been too short, and are cast again
MOST_CUT = 0.5  # of the widest section, at the scan's edge: a ball has then lost 6% of its volume


class NoOutlineError(HilumError):
    """Nothing trustworthy can be outlined. The message says why, in a few plain words."""


@dataclass(frozen=True)
class Patch:
    """The voxels around a mark. Positions are millimetres from the first of them."""

    hu: Values
    corner: Indices  # of the first voxel, in the scan
    strides: Indices
    spacing_mm: Floats
    mark_mm: Floats

    def measure_distances(self, point_mm: Floats) -> Floats:
        z, y, x = (
            np.arange(count) * step_mm - at_mm
            for count, step_mm, at_mm in zip(self.hu.shape, self.spacing_mm, point_mm, strict=True)
        )
        return np.asarray(np.sqrt(z[:, None, None] ** 2 + (y[:, None] ** 2 + x**2)))


def outline_nodule(ct: sitk.Image, centre_mm: Floats, diameter_mm: float) -> NoduleOutline:
    """Outline and measure the nodule under a mark whose centre and size are roughly right.

    `ct` is in Hounsfield units, with axial slices along its last axis, as `read_ct` returns it.
    """
    if not VoxelGrid.from_image(ct).holds(centre_mm):
        raise NoOutlineError("it lies outside the scan")
    if not diameter_mm <= LARGEST_MM:
        raise NoOutlineError("it is too large")
    diameter_mm = max(diameter_mm, SMALLEST_MM)
    outline = _outline_once(ct, centre_mm, diameter_mm / 2)
    if outline.diameter_mm > OUTGROWN * diameter_mm + 1:
        outline = _outline_once(ct, outline.centre_mm, outline.diameter_mm / 2)
    if outline.diameter_mm < SIZE_RATIOS[0] * diameter_mm:
        raise NoOutlineError("only something much smaller is there")
    if outline.diameter_mm > SIZE_RATIOS[1] * diameter_mm + 1:
        raise NoOutlineError("it runs into the tissue around it")
    return outline


def _outline_once(ct: sitk.Image, centre_mm: Floats, radius_mm: float) -> NoduleOutline:
    patch = _cut_patch(ct, centre_mm, radius_mm)
    density = _scale_density(patch, radius_mm)
    surface = fit_surface(density - EDGE, patch.spacing_mm, patch.mark_mm, radius_mm)
    mask = _make_mask(ct, patch, _measure_depths(patch, density, surface))
    _refuse_if_cut(mask)
    _refuse_other_shapes(surface)
    return measure_nodule(mask, ct)


def _cut_patch(ct: sitk.Image, centre_mm: Floats, radius_mm: float) -> Patch:
    grid = VoxelGrid.from_image(ct)
    voxel, spacing_mm = grid.to_voxels(centre_mm)[::-1], grid.spacing_mm[::-1]
    strides = np.ceil(2 * radius_mm / MOST_VOXELS_ACROSS / spacing_mm).astype(np.int64)
    reach = (REACH * radius_mm + 2) / spacing_mm + 1
    low = np.ceil(voxel - reach).clip(0).astype(np.int64)
    box = tuple(map(slice, low, (voxel + reach + 1).astype(np.int64), strides))
    hu = np.minimum(sitk.GetArrayViewFromImage(ct)[box], CALCIUM_HU, dtype=np.float32)
    return Patch(hu, low, strides, spacing_mm * strides, (voxel - low) * spacing_mm)


def _scale_density(patch: Patch, radius_mm: float) -> Values:
    """Return the patch with less noise, scaled so that the lung is 0 and the nodule is 1."""
    distances_mm = patch.measure_distances(patch.mark_mm)
    is_core = distances_mm <= max(radius_mm, distances_mm.min() + 1)
    is_around = ~is_core & (distances_mm < 2 * radius_mm + 2)
    for blur in BLURS:
        hu = ndimage.gaussian_filter(patch.hu, blur * patch.spacing_mm[2] / patch.spacing_mm)
        lung = hu[is_around & (hu < DENSEST_LUNG_HU)]
        if len(lung) <= 0.02 * is_around.sum():
            raise NoOutlineError("no lung surrounds it")
        low_hu, lung_hu = np.percentile(lung, [16, 50])  # vessels would swell the upper half
        nodule_hu = np.percentile(hu[is_core], CORE_PERCENTILE)
        rays = cast_rays(hu, patch.spacing_mm, patch.mark_mm, np.linspace(0, 1.5 * radius_mm, 24))
        ring_hu = np.percentile(rays.max(axis=1), 20)
        if ring_hu > np.median(rays[:, :6]) + CAVITY_HU:
            nodule_hu = max(nodule_hu, ring_hu)
        contrast_hu = min(nodule_hu, SOLID_HU) - lung_hu
        if contrast_hu > max(LEAST_CONTRAST_HU, LEAST_CONTRAST_TO_NOISE * (lung_hu - low_hu)):
            return np.asarray((hu - lung_hu) / contrast_hu, np.float32)
    raise NoOutlineError("nothing stands out from the lung")


def _measure_depths(patch: Patch, density: Values, surface: Surface) -> Values:
    """Return how far inside the outline each voxel lies, in millimetres."""
    distances_mm = patch.measure_distances(surface.centre_mm)
    depths_mm = surface.radii_mm.max() - distances_mm
    near = depths_mm > -RIM_MM - (patch.spacing_mm * (patch.strides > 1)).max()
    offsets_mm = np.argwhere(near) * patch.spacing_mm - surface.centre_mm
    rims_mm = np.interp(density[near], [0, EDGE], [0, RIM_MM])
    depths_mm[near] = interpolate_rays(surface.radii_mm, offsets_mm) + rims_mm - distances_mm[near]
    return np.asarray(depths_mm, np.float32)


def _make_mask(ct: sitk.Image, patch: Patch, depths_mm: Values) -> sitk.Image:
    """Return the largest piece of positive depth, on a crop of the scan's grid."""
    pieces, count = ndimage.label(depths_mm > 0)
    if not count:
        raise NoOutlineError("it has no clear border")
    largest = np.bincount(pieces[pieces > 0]).argmax()
    tight = ndimage.find_objects(pieces)[largest - 1]
    box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in tight)
    depths_mm = np.where(pieces[box] == largest, depths_mm[box], -abs(depths_mm[box]))
    coarse = sitk.GetImageFromArray(depths_mm, isVector=False)
    coarse.SetSpacing(patch.strides[::-1].tolist())
    size = (np.array(depths_mm.shape) - 1) * patch.strides + 1
    mask: sitk.Image = sitk.Resample(coarse, size[::-1].tolist()) > 0
    corner = patch.corner + patch.strides * [side.start for side in box]
    mask.SetOrigin(ct.TransformIndexToPhysicalPoint(corner[::-1].tolist()))
    mask.SetSpacing(ct.GetSpacing())
    mask.SetDirection(ct.GetDirection())
    return mask


def _refuse_if_cut(mask: sitk.Image) -> None:
    """Refuse a mask with a wide section on a face of its box, which only the scan's edge allows."""
    inside: Flags = sitk.GetArrayViewFromImage(mask) > 0
    for across in ((1, 2), (0, 2), (0, 1)):
        sections = inside.sum(axis=across)
        if max(sections[0], sections[-1]) > MOST_CUT * sections.max():
            raise NoOutlineError("the edge of the scan cuts it")


def _refuse_other_shapes(surface: Surface) -> None:
    if surface.border < LEAST_BORDER:
        raise NoOutlineError("it has no clear border")
    if surface.facing[1] < LEAST_FACING:
        raise NoOutlineError("it does not stand out from the wall")
    if surface.facing[0] < LEAST_FACING:
        raise NoOutlineError("it cannot be told from a vessel")
