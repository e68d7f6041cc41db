"""What happens to a case before a classifier sees it, in training and prediction alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image

from hilum.errors import RefusalError
from hilum.imaging import diffusion
from hilum.imaging.files import read_file, scan_suffix
from hilum.imaging.geometry import Flags, Floats
from hilum.imaging.images import is_image, read_image
from hilum.imaging.picture_masks import MOST_PLAIN_VALUES, read_picture_mask
from hilum.imaging.reading import read_ct
from hilum.imaging.slices import Slices
from hilum.spec.classification import Slicing

PERCENTILES = (0.5, 99.5)
LEAST_CONTENT = 0.25  # of what the fullest slice has


class Plane(NamedTuple):
    name: str
    values: Floats  # (channels, rows, columns), from 0 to 1
    lesion: Flags | None
    extent: tuple[float, float]  # its height and width, in any one unit


def make_slices(
    paths: Sequence[Path], mask: Path | None, settings: Slicing
) -> tuple[list[str], Slices]:
    """With a name for each slice: its file's, or its number in the volume, from the feet up."""
    are_pictures = is_image(paths[0].name)
    if mask and (is_image(mask.name) != are_pictures or (are_pictures and len(paths) > 1)):
        raise RefusalError("a mask must be one picture for one picture, or a volume for a volume")
    reader = _picture_planes if are_pictures else _volume_planes
    names, pixels, lesions = [], [], []
    for plane in reader(paths, mask, settings):
        names.append(plane.name)
        fitted = [_fitted(channel, plane.extent, settings.size_pixels) for channel in plane.values]
        pixels.append(np.round(np.clip(fitted, 0, 1) * 255).astype(np.uint8))
        if plane.lesion is not None:
            lesions.append(_fitted(plane.lesion, plane.extent, settings.size_pixels) > 0.25)
    if len({len(image) for image in pixels} - {1}) > 1:
        raise RefusalError("its images differ in their number of channels; save them alike")
    stack = np.stack(np.broadcast_arrays(*pixels))
    return names, Slices(stack, np.stack(lesions) if lesions else None)


def _picture_planes(paths: Sequence[Path], mask: Path | None, settings: Slicing) -> Iterator[Plane]:
    for path in paths:
        pixels = read_image(path)
        lesion = _picture_lesion(mask, pixels.shape[1:]) if mask else None
        is_windowed = pixels.dtype == np.uint8
        values = pixels / 255 if is_windowed else _scaled(pixels, settings.window)
        yield Plane(path.name, values, lesion, pixels.shape[1:])


def _picture_lesion(mask: Path, shape: tuple[int, ...]) -> Flags:
    (values,) = read_picture_mask(mask)
    if values.shape != shape:
        sizes = f"{shape} pixels and its mask {values.shape}"
        raise RefusalError(f"it has {sizes}; use the mask of this image")
    if len(np.unique(values)) > MOST_PLAIN_VALUES:
        raise RefusalError(f"its mask {mask.name} has many shades; save it as black and white")
    return np.asarray(values > 0)


def _volume_planes(paths: Sequence[Path], mask: Path | None, settings: Slicing) -> Iterator[Plane]:
    channels, highest = _volumes(paths, settings)
    grid = sitk.DICOMOrient(channels[0], "LPS")
    values = np.nan_to_num([_on_grid(channel, grid) for channel in channels])  # channel, z, y, x
    values = (
        values / np.reshape(highest, (-1, 1, 1, 1)) if highest else _scaled(values, settings.window)
    )
    lesion = None
    if mask:
        drawn = read_file(mask)
        lesion = _on_grid(drawn, grid) > 0
        if not lesion.any() and sitk.GetArrayViewFromImage(drawn).any():
            raise RefusalError(f"its mask {mask.name} lies outside it; use the mask of this scan")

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


def _volumes(paths: Sequence[Path], settings: Slicing) -> tuple[list[sitk.Image], list[float]]:
    """One for each channel and, for diffusion maps, the value that is white in each."""
    gradients = [path for path in paths if path.name.lower().endswith(diffusion.GRADIENT_SUFFIXES)]
    named = {n: p for p in paths if scan_suffix(p.name) and (n := diffusion.map_name(p.name))}
    wanted = settings.diffusion_maps
    if gradients:
        maps = diffusion.fitted_maps(paths[0], gradients)
    elif not named:
        return [read_file(paths[0]) if scan_suffix(paths[0].name) else read_ct(paths)[0]], []
    elif lacking := [name for name in wanted if name not in named]:
        raise RefusalError(
            f"it is named as a diffusion map, but has no {lacking[0]} map beside it; "
            "add that, rename it, or set preprocessing.diffusionMaps"
        )
    else:
        maps = diffusion.ready_made_maps({name: named[name] for name in wanted})
    return [maps[name] for name in wanted], [diffusion.HIGHEST[name] for name in wanted]


def _on_grid(image: sitk.Image, grid: sitk.Image) -> NDArray[Any]:
    return sitk.GetArrayFromImage(sitk.Resample(image, grid, interpolator=sitk.sitkNearestNeighbor))


def _scaled(values: NDArray[Any], window: Sequence[float] | None) -> Floats:
    values, per_channel = values.astype(np.float32), tuple(range(1, values.ndim))
    low, high = window or np.percentile(values, PERCENTILES, axis=per_channel, keepdims=True)
    return np.asarray(np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1))


def _fitted(plane: NDArray[Any], extent: tuple[float, float], side: int) -> NDArray[np.float32]:
    """Centred on black, keeping its proportions."""
    rows, columns = (max(round(side * length / max(extent)), 1) for length in extent)
    resized = Image.fromarray(plane.astype(np.float32)).resize(
        (columns, rows), Image.Resampling.BILINEAR
    )
    square = Image.new("F", (side, side))
    square.paste(resized, ((side - columns) // 2, (side - rows) // 2))
    return np.asarray(square)
