"""Hiding from a classifier what lies outside the body or the lungs."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hilum.errors import RefusalError
from hilum.imaging.body import find_body, has_two_lungs, measure_tissue_grey
from hilum.imaging.lungs.threshold import close_and_dilate
from hilum.imaging.stacks import Masker, Stack
from hilum.spec.lung_masks import LungMasking
from hilum.tasks.classification.slices import PreparedSlices

PLAUSIBLE_SHARE = (0.08, 0.75)  # of a slice's area
LEAST_PER_SIDE = 0.15  # of the mask: with less in one half of the slice, a lung was lost
LEAST_CHEST_SHARE = 1 / 3  # of the slices, as a chest scan also has neck and abdomen


def blank_outside_body(slices: PreparedSlices) -> PreparedSlices:
    """Fill the outside with the grey of the body's own soft tissue, which hides its outline too."""
    pixels = np.array(slices.pixels)
    for image in pixels:
        body = find_body(image.mean(axis=0))
        for channel in image:
            channel[~body] = measure_tissue_grey(channel, body)
    return replace(slices, pixels=pixels)


def shows_chest(pixels: Iterable[NDArray[np.uint8]]) -> bool:
    """Tell whether images (channels, rows, columns) look like slices of chest CT."""
    are_chests = [(image == image[0]).all() and has_two_lungs(image[0]) for image in pixels]
    return bool(np.mean(are_chests) >= LEAST_CHEST_SHARE)


def blank_outside_lungs(
    slices: PreparedSlices, masker: Masker, settings: LungMasking
) -> tuple[PreparedSlices, list[str]]:
    """Return the masked slices and notes. A slice with an implausible mask stays unmasked."""
    pixels, unmasked = np.array(slices.pixels), 0
    for image in pixels:
        stack = Stack(image.mean(axis=0)[None, None])
        try:
            lungs = masker(stack)[0] > 0
        except RefusalError:  # its window shows no lungs
            unmasked += 1
            continue
        halves = [half.sum() for half in np.array_split(lungs, 2, axis=1)]
        is_sized = PLAUSIBLE_SHARE[0] <= lungs.mean() <= PLAUSIBLE_SHARE[1]
        if is_sized and min(halves) >= LEAST_PER_SIDE * sum(halves):
            pixel_mm = stack.likely_spacing_mm[1]
            image *= close_and_dilate(
                lungs, pixel_mm, settings.lung_closing_mm, settings.lung_margin_mm
            )
        else:
            unmasked += 1
    note = f"No plausible lungs were found in {unmasked} of {len(pixels)} slices, left unmasked."
    return replace(slices, pixels=pixels), [note] if unmasked else []
