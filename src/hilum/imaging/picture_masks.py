"""Masks that are pictures, as drawing tools save them."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from hilum.errors import RefusalError
from hilum.imaging.images import read_image

MOST_SHADED = 0.25  # of a soft-edged mask's pixels lie between black and white
MOST_PLAIN_VALUES = 8
FAINTEST_INK = 64  # values below it are labels, not shades


def read_picture_mask(path: Path, labels: Set[int] = frozenset()) -> NDArray[Any]:
    """(1, rows, columns), with 0 for the background. `labels` are values that mean something."""
    pixels = read_image(path)
    if path.suffix.lower() != ".npy":
        with Image.open(path) as picture:
            upright = ImageOps.exif_transpose(picture)
        if upright.mode == "P" and len(pixels) > 1:  # the colours only show the labels
            return np.asarray(upright)[None]
        if upright.mode in ("RGBA", "LA"):
            drawn = np.asarray(upright)[..., -1] > np.asarray(upright)[..., -1].max() / 2
            is_black_ink = not drawn.all() and not pixels[:, drawn].any()
            pixels = drawn[None] * 255 if is_black_ink else pixels * drawn

    values = pixels.max(axis=0, keepdims=True)
    # JPEG and resizing leave many shades around an outline.
    if len(set(np.unique(values).tolist()) - labels) > MOST_PLAIN_VALUES:
        ink = np.median(values[values > values.max() / 2])
        is_shaded = (values > ink / 8) & (values < ink * 7 / 8)
        if FAINTEST_INK <= ink <= 255 and is_shaded.mean() < MOST_SHADED:
            return np.where(values > ink / 2, 255, 0)
    if len(pixels) > 1 and len(np.unique(pixels[:, pixels.any(axis=0)], axis=1).T) > 1:
        raise RefusalError(f"its mask {path.name} has several colours; save labels as grey")
    return np.asarray(values)
