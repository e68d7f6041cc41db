"""What happens to a scan before a detector sees it, in training and prediction alike."""

import numpy as np
import SimpleITK as sitk

from hilum.imaging.geometry import Grid
from hilum.imaging.lungs import close_and_widen, threshold_lungs
from hilum.imaging.prepared import PreparedScan, Region
from hilum.imaging.resampling import blur_to, resample, world_bounds
from hilum.spec.detection import Preprocessing

MASK_VOXEL_MM = 3.0
SMALLEST_LUNGS_ML = 400
CONTEXT_MM = 10.0


def prepare(image: sitk.Image, settings: Preprocessing) -> tuple[PreparedScan, list[str]]:
    """The scan resampled and cropped to its lungs, and what a user should know about it."""
    spacing_mm = np.array(settings.spacing_mm)
    image = blur_to(image, spacing_mm)
    coarse = Grid.covering(*world_bounds(image), np.full(3, MASK_VOXEL_MM))
    lungs = threshold_lungs(resample(image, coarse), MASK_VOXEL_MM)

    notes = []
    if lungs.sum() * MASK_VOXEL_MM**3 / 1000 < SMALLEST_LUNGS_ML:
        notes.append("No lungs of plausible volume were found, so the whole scan is searched.")
        mask = np.ones_like(lungs)
    else:
        mask = close_and_widen(
            lungs, MASK_VOXEL_MM, settings.lung_closing_mm, settings.lung_margin_mm
        )

    searched_mm = coarse.centres_of(np.argwhere(mask))
    grid = Grid.covering(
        searched_mm.min(axis=0) - CONTEXT_MM, searched_mm.max(axis=0) + CONTEXT_MM, spacing_mm
    )
    return PreparedScan(resample(image, grid), grid, Region(mask, coarse)), notes
