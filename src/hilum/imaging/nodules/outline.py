"""Outlining the nodule under a mark. Arrays and positions here are in [z, y, x] order."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hilum.errors import HilumError
from hilum.imaging.geometry import Floats
from hilum.imaging.nodules.measures import NoduleOutline, measure_nodule
from hilum.imaging.nodules.surface import REACH, fit_surface
from hilum.imaging.voxel_grid import VoxelGrid

MOST_VOXELS_ACROSS = 32
BLUR = 0.4
CORE = 0.8
PCT = 70
SOLID = 0
EDGE = 0.45
RIM = 0.25
MARGIN = 0.8
MARGINR = 0.05
LUNGP = 50
CAP = 1000
WALLM = 0.3
MINC = 40
MINT = 0.25


class NoOutlineError(HilumError):
    """Nothing trustworthy can be outlined. The message says why, in a few plain words."""


def outline_nodule(ct: sitk.Image, centre_mm: Floats, diameter_mm: float) -> NoduleOutline:
    """Outline and measure the nodule under a mark whose centre and size are roughly right."""
    grid = VoxelGrid.from_image(ct)
    if not grid.holds(centre_mm):
        raise NoOutlineError("it lies outside the scan")
    radius_mm = max(diameter_mm, 3) / 2
    voxel, fine_mm = grid.to_voxels(centre_mm)[::-1], grid.spacing_mm[::-1]
    strides = np.ceil(2 * radius_mm / MOST_VOXELS_ACROSS / fine_mm).astype(int)
    reach = (REACH * radius_mm + 2) / fine_mm + 1
    low = np.maximum(np.ceil(voxel - reach), 0).astype(int)
    high = np.minimum(voxel + reach + 1, grid.size[::-1]).astype(int)
    hu = sitk.GetArrayViewFromImage(ct)[tuple(map(slice, low, high, strides))].astype(np.float32)
    spacing_mm, mark_mm = fine_mm * strides, (voxel - low) * fine_mm
    hu = ndimage.gaussian_filter(np.minimum(hu, 200), BLUR / spacing_mm)
    z, y, x = (np.arange(n) * s - c for n, s, c in zip(hu.shape, spacing_mm, mark_mm, strict=True))
    distances = np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + x**2)
    core = hu[distances <= max(CORE * radius_mm, distances.min() + 0.5)]
    level = min(np.percentile(core, PCT), SOLID)
    around = hu[(distances > radius_mm) & (distances < 2 * radius_mm + 2)]
    around = around[around < -400]
    if around.size < 10:
        raise NoOutlineError("no lung surrounds it")
    lung = np.percentile(around, LUNGP)
    if level - lung < MINC:
        raise NoOutlineError("nothing stands out from the lung")
    surface = fit_surface(hu - (lung + EDGE * (level - lung)), spacing_mm, mark_mm, radius_mm)
    if surface.trust.mean() < MINT:
        raise NoOutlineError("it has no clear border")
    excess = hu - (lung + min(RIM * (level - lung), CAP))
    margin_mm = MARGIN + MARGINR * radius_mm
    free = surface.radii_mm == surface.edges_mm
    surface = replace(surface, radii_mm=surface.radii_mm + np.where(free, margin_mm, WALLM))
    near = distances < surface.radii_mm.max() + np.linalg.norm(surface.centre_mm - mark_mm)
    depths = np.full(hu.shape, -1.0)
    depths[near] = surface.measure_depths(np.array(np.nonzero(near)) * spacing_mm[:, None])
    field = np.minimum(depths, np.maximum(excess / 300, depths - 2 * margin_mm))
    labels, count = ndimage.label(field > 0)
    if not count:
        raise NoOutlineError("nothing stands out from the lung")
    inside = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    (box,) = ndimage.find_objects(inside.astype(np.uint8))
    box = tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in box)
    field = np.where(inside, field, -abs(field))[box]
    if (strides > 1).any():
        field = ndimage.zoom(
            field, ((np.array(field.shape) - 1) * strides + 1) / field.shape, order=1
        )
    corner = low + strides * [s.start for s in box]
    mask = sitk.GetImageFromArray((field > 0).astype(np.uint8))
    mask.SetSpacing(ct.GetSpacing())
    mask.SetDirection(ct.GetDirection())
    mask.SetOrigin(grid.to_world(corner[::-1]).tolist())
    return measure_nodule(mask, ct)
