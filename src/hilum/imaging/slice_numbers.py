"""The numbers by which a viewer shows a scan's slices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import SimpleITK as sitk

from hilum.imaging.geometry import Floats


@dataclass(frozen=True)
class SliceNumbers:
    normal: Floats
    depths_mm: Floats  # of each slice, along the normal
    numbers: list[int]

    @classmethod
    def count(cls, image: sitk.Image) -> Self:
        """Number the slices from 1, in the image's own order."""
        row, column, step = np.reshape(image.GetDirection(), (3, 3)).T
        normal, indices = np.cross(row, column), np.arange(image.GetDepth())
        depths_mm = (image.GetOrigin() + np.outer(indices * image.GetSpacing()[2], step)) @ normal
        return cls(normal, depths_mm, (indices + 1).tolist())

    def find(self, point_mm: Floats) -> int:
        """Return the number of the slice that is nearest to a point."""
        return self.numbers[np.abs(self.depths_mm - point_mm @ self.normal).argmin()]
