"""What is known of each finding and of its scan. It is all stored as JSON."""

import zlib
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from hilum.errors import pluralise

if TYPE_CHECKING:
    import SimpleITK as sitk

Point = tuple[float, float, float]  # in LPS millimetres


class Record(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Shape(Record):
    """A finding's outline, as a mask on a crop of the scan's grid."""

    size: tuple[int, ...]
    origin: Point
    spacing: Point
    direction: tuple[float, ...]
    voxels: bytes  # compressed
    box_mm: tuple[Point, Point]  # its lowest and highest corner
    long_axis_ends_mm: tuple[Point, Point]
    short_axis_ends_mm: tuple[Point, Point]


class Finding(Record):
    """A mark that reaches the threshold. Without an outline it has no measures."""

    centre_mm: Point
    diameter_mm: float  # the detector's estimate
    probability: float
    slice: int
    side: Literal["left", "right"] | None  # None if the scan's header does not tell
    volume_mm3: float | None = None
    long_axis_mm: float | None = None
    short_axis_mm: float | None = None
    mean_hu: float | None = None
    measured_slice: int | None = None  # the one that the axes lie in
    remark: str = ""  # why it has no outline
    shape: Shape | None = Field(default=None, repr=False)
    pictures: dict[str, bytes] = Field(default={}, repr=False)  # JPEG files, by view

    @property
    def mask(self) -> "sitk.Image | None":
        """The outline, as ones on a crop of the scan's grid."""
        import SimpleITK as sitk  # the image that runs the networks lacks it

        if (shape := self.shape) is None:
            return None
        voxels = np.frombuffer(zlib.decompress(shape.voxels), np.uint8).reshape(shape.size[::-1])
        mask: sitk.Image = sitk.GetImageFromArray(voxels, isVector=False)
        mask.SetOrigin(shape.origin)
        mask.SetSpacing(shape.spacing)
        mask.SetDirection(shape.direction)
        return mask


class Reading(Record):
    """A scan's findings, with what a reader must know beside them."""

    threshold: float | None = None
    findings: list[Finding] = []  # best first
    differences: list[str] = []  # from the scans that the model is for
    is_of_lungs: bool = True  # False if the model searches whole scans
    study_date: str = ""
    series: str = ""  # its number and description

    @property
    def verdict(self) -> str:
        """The result in a few words. Only a scan that the model is for is ever called clear."""
        if self.threshold is None:
            return "not assessed"
        if count := len(self.findings):
            return pluralise(count, "finding")
        return "inconclusive" if self.differences else "no findings"
