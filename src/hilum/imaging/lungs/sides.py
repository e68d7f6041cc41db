"""Telling which side of the patient a point in a chest CT is on."""

from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hilum.imaging.geometry import Floats, Grid
from hilum.imaging.lungs.threshold import AIR_BELOW_HU, find_air_in_body, keep_largest
from hilum.imaging.resampling import compute_world_bounds, sample_grid

Side = Literal["left", "right"]

PIXEL_MM = 2.0
NEAR_MIDLINE_MM = 50
SMALLEST_LUNG_CM2 = 8  # in one slice. The trachea is smaller
OFF_CENTRE_MM = 25  # the centre of one lung, and not of both together


def find_side(ct: sitk.Image, point_mm: Floats) -> Side:
    """Go by the body's midline and, close to that, by the nearest lung, which may reach across."""
    low_mm, high_mm = compute_world_bounds(ct)
    shape = np.append(np.ceil((high_mm - low_mm)[:2] / PIXEL_MM), 1).astype(np.int64)
    grid = Grid(np.append(low_mm[:2], point_mm[2] - PIXEL_MM / 2), np.full(3, PIXEL_MM), shape)
    hu, point = sample_grid(ct, grid), grid.to_voxels(point_mm)[:2]
    body = keep_largest(ndimage.binary_opening(hu[:, :, 0] > AIR_BELOW_HU))
    columns = np.flatnonzero(body.any(axis=1)) if body.any() else np.arange(len(hu))
    midline, column = (columns[0] + columns[-1]) / 2, float(point[0])
    if abs(column - midline) * PIXEL_MM < NEAR_MIDLINE_MM:
        # Erosion parts the lungs where they touch in front of the heart.
        parts, _ = ndimage.label(ndimage.binary_erosion(find_air_in_body(hu)[:, :, 0]))
        is_lung = np.bincount(parts.ravel()) * PIXEL_MM**2 / 100 > SMALLEST_LUNG_CM2
        if len(pixels := np.argwhere(is_lung[parts] & (parts > 0))):
            nearest = pixels[np.square(pixels - point).sum(axis=1).argmin()]
            centre = np.nonzero(parts == parts[tuple(nearest)])[0].mean()
            column = centre if abs(centre - midline) * PIXEL_MM > OFF_CENTRE_MM else column
    return "left" if column > midline else "right"
