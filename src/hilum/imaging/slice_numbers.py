"""The numbers by which a viewer shows a scan's slices."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from hilum.imaging.geometry import Floats

if TYPE_CHECKING:
    import SimpleITK as sitk

EVEN_WITHIN_MM = 0.01


@dataclass(frozen=True)
class SliceNumbers:
    normal: Floats
    depths_mm: Floats  # of each slice, along the normal
    numbers: list[int]

    @classmethod
    def count(cls, image: "sitk.Image") -> Self:
        """Number the slices from 1, in the image's own order."""
        row, column, step = np.reshape(image.GetDirection(), (3, 3)).T
        normal, indices = np.cross(row, column), np.arange(image.GetDepth())
        depths_mm = (image.GetOrigin() + np.outer(indices * image.GetSpacing()[2], step)) @ normal
        return cls(normal, depths_mm, (indices + 1).tolist())

    def find(self, point_mm: Floats) -> int:
        """Return the number of the slice that is nearest to a point."""
        return self.numbers[np.abs(self.depths_mm - point_mm @ self.normal).argmin()]

    def pack(self) -> "PackedSliceNumbers":
        rows = np.column_stack([np.arange(len(self.numbers)), self.depths_mm, self.numbers])
        is_corner = np.ones(len(rows), bool)
        is_corner[1:-1] = (np.abs(np.diff(rows, 2, axis=0)) > EVEN_WITHIN_MM).any(axis=1)
        return PackedSliceNumbers(self.normal.tolist(), rows[is_corner].round(3).tolist())


@dataclass(frozen=True)
class PackedSliceNumbers:
    """Slice numbers as they are stored: only the ends of each evenly spaced and numbered run."""

    normal: list[float]
    corners: list[list[float]]  # a slice's index, depth and number

    def unpack(self) -> SliceNumbers:
        indices, *columns = np.transpose(self.corners)
        depths_mm, numbers = (np.interp(range(int(indices[-1]) + 1), indices, c) for c in columns)
        return SliceNumbers(np.array(self.normal), depths_mm, numbers.round().astype(int).tolist())
