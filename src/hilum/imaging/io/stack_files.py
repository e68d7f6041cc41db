"""Reading an image with its mask, and writing a mask on the image's own grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from hilum.errors import RefusalError, list_few
from hilum.imaging.drawn_mask import DrawnMask, MaskInput
from hilum.imaging.io.dicom.painting import paint_mask
from hilum.imaging.io.images import is_image, read_image
from hilum.imaging.io.in_memory import ScanInput, list_pictures
from hilum.imaging.io.picture_masks import read_picture_mask
from hilum.imaging.io.reading import (
    clamp_if_ct,
    read_any,
    refuse_implausible_size,
    refuse_other_units,
)
from hilum.imaging.io.volume_masks import read_volume_mask
from hilum.imaging.stacks import Labels, Stack
from hilum.imaging.volume import Volume
from hilum.spec.segmentation import Label

SMALLEST_SIDE = 8


@dataclass(frozen=True)
class LoadedStack:
    stack: Stack
    volume: sitk.Image | None = None  # in its file's own voxel order
    notes: list[str] = field(default_factory=list)
    is_series: bool = False
    thickness_mm: float = 0


def read_stack(scan: ScanInput, *, is_ct: bool = True) -> LoadedStack:
    """Read a picture, a volume or a DICOM series, as the first path's name indicates."""
    if pictures := list_pictures(scan):
        opened = LoadedStack(Stack(read_image(pictures[0])[:, None].astype(np.float32)))
    else:
        read = read_any(scan)
        volume, notes = read.image, read.notes
        refuse_implausible_size(volume, may_be_tiny=not is_ct)
        if is_ct:
            refuse_other_units(read)
        upright = sitk.DICOMOrient(volume, "LPS")
        values = sitk.GetArrayFromImage(upright)[None]
        # Padding would set the lowest percentile. The scaling for CT clips it anyway.
        if not (is_ct or read.other_unit) and (clamped := clamp_if_ct(values)):
            values = clamped[0]
        is_number = np.isfinite(values)
        if not is_number.all():  # padding
            values[~is_number] = values[is_number].min(initial=0)
        stack = Stack(values, np.array(upright.GetSpacing()[::-1]), read.is_oriented)
        opened = LoadedStack(stack, volume, notes, read.is_series, read.thickness_mm)
    if min(opened.stack.shape[1:]) < SMALLEST_SIDE:
        raise RefusalError(f"its axial slices are under {SMALLEST_SIDE} pixels wide or high")
    return opened


def read_reference(
    path: MaskInput, image: LoadedStack, labels: Sequence[Label]
) -> tuple[Labels, list[str]]:
    """Return the mask with each label as its position in `labels`, from 1, and notes."""
    values, notes = _read_mask(path, image, labels)
    numbers, more_notes = encode_labels(values, labels)
    return numbers, notes + more_notes


def read_mask(path: MaskInput, image: LoadedStack, labels: Sequence[Label] = ()) -> NDArray[Any]:
    """Return the mask's own values, indexed as the image's stack."""
    return _read_mask(path, image, labels)[0]


def _read_mask(
    path: MaskInput, image: LoadedStack, labels: Sequence[Label]
) -> tuple[NDArray[Any], list[str]]:
    if isinstance(path, DrawnMask):
        assert image.volume is not None, "SEG and RTSTRUCT files refer to no pictures"
        return paint_mask(path, image.volume), []
    if is_image(path.name) != (image.volume is None):
        raise RefusalError("a mask must be a picture for a picture, or a volume for a volume")
    listed = {value for label in labels for value in label.values}
    if image.volume is not None:
        scan = Volume(image.volume, is_oriented=image.stack.is_oriented, is_series=image.is_series)
        return read_volume_mask(path, scan, sitk.DICOMOrient(image.volume, "LPS"), listed)
    values = read_picture_mask(path, listed)
    if values.shape != image.stack.shape:
        sizes = [" × ".join(map(str, shape[::-1])) for shape in (image.stack.shape, values.shape)]
        raise RefusalError(
            f"it has {sizes[0]} voxels and its mask {path.name} has {sizes[1]}; "
            "save the mask on the image's grid"
        )
    return values, []


def encode_labels(mask: NDArray[Any], labels: Sequence[Label]) -> tuple[Labels, list[str]]:
    """Replace each label's values by its position in `labels`, from 1. Return notes too."""
    present = np.unique(mask[mask != 0])
    if (present < 0).any() or (present != np.rint(present)).any():
        raise RefusalError("its mask has negative or fractional values; save labels as integers")
    if not labels:
        if len(present) > 1:
            values = list_few([f"{value:g}" for value in present], 6)
            raise RefusalError(
                f"its mask has the values {values}; say what they mean in segmentation.labels"
            )
        return (mask != 0).astype(np.uint8), []
    numbers = np.zeros(mask.shape, np.uint8)
    for number, label in enumerate(labels, 1):
        numbers[np.isin(mask, label.values)] = number
    others = [f"{v:g}" for v in present if not any(v in label.values for label in labels)]
    if others and not numbers.any():
        raise RefusalError(f"its mask has only {list_few(others)}, which segmentation.labels lacks")
    notes = [f"Mask values taken as background: {list_few(others)}."] if others else []
    return numbers, notes
