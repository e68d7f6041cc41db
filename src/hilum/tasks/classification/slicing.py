"""Preprocessing a case into slices for a classifier, in training and prediction alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image

from hilum.errors import RefusalError
from hilum.imaging import diffusion
from hilum.imaging.geometry import Flags, Floats
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image, read_image
from hilum.imaging.io.in_memory import ScanInput, list_pictures
from hilum.imaging.io.nifti import has_orientation
from hilum.imaging.io.picture_masks import MOST_PLAIN_VALUES, read_picture_mask
from hilum.imaging.io.reading import (
    clamp_if_ct,
    read_any,
    refuse_implausible_size,
    refuse_other_units,
    straighten,
)
from hilum.imaging.io.volume_masks import read_volume_mask, resample_to_grid
from hilum.imaging.volume import Volume
from hilum.spec.classification import Preprocessing
from hilum.tasks.classification.slices import PreparedSlices

Scaler = Callable[[NDArray[Any]], Floats]

PERCENTILES = (0.5, 99.5)
AIR_HU = -1000
LEAST_CONTENT = 0.25  # of what the fullest slice has


class Plane(NamedTuple):
    name: str
    values: Floats  # (channels, rows, columns), from 0 to 1
    lesion: Flags | None
    extent: tuple[float, float]  # its height and width, in any one unit


def make_slices(
    scan: ScanInput, mask: Path | None, settings: Preprocessing, *, keep_window: bool = False
) -> PreparedSlices:
    """Cut a scan into slices, named by their file or by their number from the feet up."""
    pictures = list_pictures(scan)
    if mask and (is_image(mask.name) != bool(pictures) or len(pictures) > 1):
        raise RefusalError("a mask must be one picture for one picture, or a volume for a volume")
    notes: list[str] = []
    scale = partial(_scale_intensities, window=settings.window, keep=keep_window, notes=notes)
    planes = (
        _picture_planes(pictures, mask, scale)
        if pictures
        else _volume_planes(scan, mask, settings, scale, notes)
    )
    names, pixels, lesions = [], [], []
    for plane in planes:
        names.append(plane.name)
        fitted = [
            _letterbox(channel, plane.extent, settings.size_pixels) for channel in plane.values
        ]
        pixels.append(np.round(np.clip(fitted, 0, 1) * 255).astype(np.uint8))
        if plane.lesion is not None:
            lesions.append(_letterbox(plane.lesion, plane.extent, settings.size_pixels) > 0.25)
    if len({len(image) for image in pixels} - {1}) > 1:
        raise RefusalError("its images differ in their number of channels; save them alike")
    stack = np.stack(np.broadcast_arrays(*pixels))
    return PreparedSlices(
        stack, np.stack(lesions) if lesions else None, names, [*dict.fromkeys(notes)]
    )


def _picture_planes(
    pictures: Sequence[Path | sitk.Image], mask: Path | None, scale: Scaler
) -> Iterator[Plane]:
    for picture in pictures:
        pixels = read_image(picture)
        lesion = _picture_lesion(mask, pixels.shape[1:]) if mask else None
        if len(pixels) == 1 and (clamped := clamp_if_ct(pixels)):
            pixels = clamped[0]
        is_windowed = pixels.dtype == np.uint8
        values = pixels / 255 if is_windowed else scale(pixels)
        yield Plane(
            picture.name if isinstance(picture, Path) else "0", values, lesion, pixels.shape[1:]
        )


def _picture_lesion(mask: Path, shape: tuple[int, ...]) -> Flags:
    (values,) = read_picture_mask(mask)
    if values.shape != shape:
        sizes = f"{shape} pixels and its mask {values.shape}"
        raise RefusalError(f"it has {sizes}; use the mask of this image")
    if len(np.unique(values)) > MOST_PLAIN_VALUES:
        raise RefusalError(f"its mask {mask.name} has many shades; save it as black and white")
    return np.asarray(values > 0)


def _volume_planes(
    given: ScanInput, mask: Path | None, settings: Preprocessing, scale: Scaler, notes: list[str]
) -> Iterator[Plane]:
    """Yield the chosen slices, and add the readers' notes to `notes`."""
    if not isinstance(given, sitk.Image) and (maps := _diffusion_maps(given, settings)):
        scan = maps[0]
        grid = sitk.DICOMOrient(scan.image, "LPS")
        highest = [diffusion.HIGHEST[name] for name in settings.diffusion_maps]
        # The axes are channel, z, y, x.
        values = np.nan_to_num([resample_to_grid(one.image, grid) for one in maps])
        values = values / np.reshape(highest, (-1, 1, 1, 1))
        notes += dict.fromkeys(note for one in maps for note in one.notes)
    else:
        scan = read_any(given)
        shown = _standardise_volume(scan)
        grid = sitk.DICOMOrient(shown.image, "LPS")
        values = np.nan_to_num(sitk.GetArrayViewFromImage(grid)[None], posinf=0, neginf=0)
        values = scale(values)
        notes += shown.notes
    lesion = None
    if mask:
        drawn, mask_notes = read_volume_mask(mask, scan, grid)
        lesion = drawn > np.clip(drawn.max(), 0, 1) / 2  # a soft edge is cut halfway
        notes += mask_notes

    if settings.slices == "all":
        content = (values > 0.05).sum(axis=(0, 2, 3))
        numbers = np.flatnonzero(content >= LEAST_CONTENT * content.max())
    elif lesion is None or not len(numbers := np.flatnonzero(lesion.any(axis=(1, 2)))):
        raise RefusalError("preprocessing.slices is lesion, so it needs a mask with a lesion in it")
    count = min(len(numbers), settings.most_slices)
    width_mm, height_mm, _ = np.multiply(grid.GetSize(), grid.GetSpacing())
    for z in numbers[((np.arange(count) + 0.5) * len(numbers) / count).astype(int)]:
        yield Plane(
            str(z), values[:, z], None if lesion is None else lesion[z], (height_mm, width_mm)
        )


def _diffusion_maps(paths: Sequence[Path], settings: Preprocessing) -> list[Volume]:
    """Return a map for each channel, or none if the case is not diffusion data."""
    gradients = [path for path in paths if path.name.lower().endswith(diffusion.GRADIENT_SUFFIXES)]
    named = {n: p for p in paths if scan_suffix(p.name) and (n := diffusion.parse_map_name(p.name))}
    wanted = settings.diffusion_maps
    if gradients:
        fitted = diffusion.fit_maps(paths[0], gradients)
        is_oriented = has_orientation(paths[0])
        return [Volume(fitted[name], is_oriented=is_oriented) for name in wanted]
    if not named:
        return []
    if lacking := [name for name in wanted if name not in named]:
        raise RefusalError(
            f"it is named as a diffusion map, but has no {lacking[0]} map beside it; "
            "add that, rename it, or set preprocessing.diffusionMaps"
        )
    maps = diffusion.read_precomputed_maps({name: named[name] for name in wanted})
    return [maps[name] for name in wanted]


def _standardise_volume(scan: Volume) -> Volume:
    """Give CT the same values and axes in any format, and leave any other volume as it is."""
    shown = replace(scan, notes=[*scan.notes])
    if scan.is_series:
        refuse_implausible_size(scan.image)
        refuse_other_units(scan)
    elif not scan.other_unit and (clamped := clamp_if_ct(sitk.GetArrayViewFromImage(scan.image))):
        shown.image = sitk.GetImageFromArray(clamped[0], isVector=False)
        shown.image.CopyInformation(scan.image)
        shown.notes += clamped[1]
    else:
        return shown
    straighten(shown)
    return shown


def _scale_intensities(
    values: NDArray[Any], window: Sequence[float] | None, keep: bool, notes: list[str]
) -> Floats:
    is_lung_window = window and window[0] <= AIR_HU and sum(window) < 0
    if is_lung_window and not keep and values.min() >= 0:  # it would come out nearly white
        notes.append("Its values are not Hounsfield units, so percentiles stand in for the window.")
        window = None
    values, per_channel = values.astype(np.float32), tuple(range(1, values.ndim))
    low, high = window or np.percentile(values, PERCENTILES, axis=per_channel, keepdims=True)
    return np.asarray(np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1))


def _letterbox(plane: NDArray[Any], extent: tuple[float, float], side: int) -> NDArray[np.float32]:
    """Resize a plane, keeping its proportions, and centre it on a black square."""
    rows, columns = (max(round(side * length / max(extent)), 1) for length in extent)
    resized = Image.fromarray(plane.astype(np.float32)).resize(
        (columns, rows), Image.Resampling.BILINEAR
    )
    square = Image.new("F", (side, side))
    square.paste(resized, ((side - columns) // 2, (side - rows) // 2))
    return np.asarray(square)
