"""Dropping images that are filed within a series but are not slices of its stack."""

from collections import defaultdict

import numpy as np

from hilum.errors import RefusalError, list_few, pluralise
from hilum.imaging.geometry import Floats
from hilum.imaging.io.dicom.frames import Frame
from hilum.imaging.io.dicom.layouts import (
    are_parallel,
    compute_normal,
    group_by_layout,
    is_evenly_spaced,
)
from hilum.imaging.io.dicom.tags import POSITION_TOLERANCE_MM

FEW_PICTURES = 3  # one for each plane
LARGEST_OVERLAP = 0.25  # as a share of all images


def drop_stray_frames(frames: list[Frame]) -> tuple[list[Frame], list[str]]:
    """Return the slices of the stack, and notes on what is left out."""
    notes = []
    for find, what, why in (
        (_find_reference_images, "reference picture", ""),
        (_find_overlapping_slices, "slice", " overlapping another acquisition"),
    ):
        if strays := find(frames):
            frames = [frame for frame in frames if frame not in strays]
            notes.append(f"Left out {pluralise(len(strays), what)}{why}: {_names(strays)}.")
    return frames, notes


def _find_reference_images(frames: list[Frame]) -> set[Frame]:
    """Find the few images that are in another plane, or derived where the slices are not."""
    stack, *others = group_by_layout(frames)
    odd = {frame for group in others for frame in group}
    originals = [frame for frame in stack if not frame.is_derived]
    are_original = len(originals) > len(stack) / 2
    pictures = {
        frame
        for frame in odd
        if (are_original and frame.is_derived) or not are_parallel(frame.layout, stack[0].layout)
    }
    most = min(max(FEW_PICTURES, len(stack) // 10), len(stack) - 1)
    if pictures != odd or len(pictures) > most:
        raise RefusalError(
            f"its slices differ in orientation, spacing or size: {_names(odd)} from the other "
            f"{len(stack)}; export one stack"
        )
    if (
        are_original
        and 0 < len(stack) - len(originals) <= most
        and not is_evenly_spaced(_depths(stack))
    ):
        pictures.update(frame for frame in stack if frame.is_derived)
    return pictures


def _find_overlapping_slices(frames: list[Frame]) -> set[Frame]:
    """Find the slices within the span of a larger acquisition, as where chest and abdomen meet."""
    depths_mm = dict(zip(frames, _depths(frames), strict=True))
    acquisitions = defaultdict(list)
    for frame in frames:
        acquisitions[frame.acquisition].append(frame)
    ordered_mm = np.sort(list(depths_mm.values()))
    is_taken = np.zeros(len(frames), bool)
    overlapping: set[Frame] = set()
    for _, own in sorted(acquisitions.items(), key=lambda item: (-len(item[1]), item[0])):
        own_mm = [depths_mm[frame] for frame in own]
        taken = is_taken[np.searchsorted(ordered_mm, own_mm)]
        overlapping.update(frame for frame, is_within in zip(own, taken, strict=True) if is_within)
        span_mm = min(own_mm) - POSITION_TOLERANCE_MM, max(own_mm) + POSITION_TOLERANCE_MM
        is_taken[slice(*np.searchsorted(ordered_mm, span_mm))] = True

    if len(overlapping) <= LARGEST_OVERLAP * len(frames):
        return set() if is_evenly_spaced(ordered_mm) else overlapping
    # Images at one position may be copies, which only their pixels tell.
    repeats = np.count_nonzero(np.diff(ordered_mm) <= POSITION_TOLERANCE_MM)
    if repeats < len(overlapping):
        raise RefusalError("its slices alternate between acquisitions; export one acquisition")
    return set()


def _depths(frames: list[Frame]) -> Floats:
    return np.array([frame.position_mm for frame in frames]) @ compute_normal(frames[0].layout)


def _names(frames: set[Frame]) -> str:
    return list_few(sorted({frame.file_name for frame in frames}))
