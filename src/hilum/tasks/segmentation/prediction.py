"""The mask that a segmentation model draws on one picture or volume."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hilum.imaging.stacks import Labels
from hilum.scoring.overlap import Overlap
from hilum.tasks.segmentation import files
from hilum.tasks.segmentation.label_values import LabelValue
from hilum.tasks.segmentation.sample import FileGrid

if TYPE_CHECKING:
    import SimpleITK as sitk

EMPTY = "The mask is empty."


class Agreement(NamedTuple):
    """How a mask compares with its reference."""

    overlaps: list[Overlap]  # for each label
    worst_number: int  # of the slice with the most wrong pixels
    worst_planes: Labels  # its image, reference and prediction


@dataclass(frozen=True)
class PredictedMask:
    labels: Labels  # [slice, row, column] in LPS order: 0, or a label's place in `values` from 1
    values: list[LabelValue]
    grid: FileGrid | None
    agreement: Agreement | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def image(self) -> "sitk.Image":
        """The mask on the input's own grid, with the values that `hilum predict` writes."""
        return self._draw([v.in_volumes if self.grid else v.in_pictures for v in self.values])

    @property
    def numbered_image(self) -> "sitk.Image":
        """The same mask, with the labels numbered from 1."""
        return self._draw(list(range(1, len(self.values) + 1)))

    @cached_property
    def voxels(self) -> dict[str, int]:
        """The size of each label, by its name."""
        numbered = enumerate(self.values, 1)
        return {value.name: int(np.count_nonzero(self.labels == n)) for n, value in numbered}

    @property
    def volumes_ml(self) -> dict[str, float]:
        """The volume of each label. A picture has none."""
        if self.grid is None:
            return {}
        voxel_ml = float(np.prod(self.grid.spacing)) / 1000
        return {name: count * voxel_ml for name, count in self.voxels.items()}

    @property
    def summary(self) -> str:
        if self.grid is None:
            return ", ".join(f"{name} {count} pixels" for name, count in self.voxels.items())
        return ", ".join(f"{name} {ml:.0f} ml" for name, ml in self.volumes_ml.items())

    def details(self) -> dict[str, Any]:
        return {"voxels": self.voxels, "volumes_ml": self.volumes_ml}

    def save(self, folder: Path) -> dict[str, Any]:
        np.savez_compressed(folder / files.FOUND_FILE, labels=self.labels)
        if self.grid:
            self.grid.save(folder)
        if self.agreement is None:
            return {}
        overlaps, number, planes = self.agreement
        np.savez_compressed(folder / files.WORST_FILE, number=number, planes=planes)
        return {"overlaps": [overlap.model_dump() for overlap in overlaps]}

    def _draw(self, values: list[int]) -> "sitk.Image":
        import SimpleITK as sitk  # the image that runs the networks lacks it

        encoded = np.array([0, *values], np.uint8)[self.labels]
        if self.grid is None:
            return sitk.GetImageFromArray(encoded[0])
        order = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(self.grid.direction)
        mask: sitk.Image = sitk.DICOMOrient(sitk.GetImageFromArray(encoded), order)
        mask.SetOrigin(self.grid.origin)
        mask.SetSpacing(self.grid.spacing)
        mask.SetDirection(self.grid.direction)
        return mask


def build_predicted_mask(
    labels: Labels,
    values: list[LabelValue],
    grid: FileGrid | None,
    agreement: Agreement | None = None,
) -> PredictedMask:
    """Return the mask, with a note if it is empty."""
    return PredictedMask(labels, values, grid, agreement, [] if labels.any() else [EMPTY])
