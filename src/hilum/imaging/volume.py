"""The volume that every reader returns, and the checks of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from hilum.errors import RefusalError
from hilum.imaging.geometry import Floats
from hilum.imaging.slice_numbers import SliceNumbers

SMALLEST_DETERMINANT = 0.5  # of unit axes: a shear of 60°, twice what a gantry can tilt
NO_ORIENTATION = (
    "Its header gives no orientation, so left and right are unknown. Positions are millimetres "
    "along the file's own axes."
)


@dataclass
class Volume:
    image: sitk.Image  # 3D, of float32
    notes: list[str] = field(default_factory=list)
    other_unit: str | None = None  # where the header says that the values are not HU
    is_oriented: bool = True  # False if the header does not say which way the patient lies
    is_series: bool = False  # of DICOM slices, whose voxel order is the reader's choice
    slice_numbers: SliceNumbers | None = None  # None where they count along the image's third axis
    thickness_mm: float = 0  # of a series' slices, or their widest gap if that is more
    study_date: str = ""  # as 2024-03-01
    description: str = ""  # the series' number and description, without the patient's name

    def __post_init__(self) -> None:
        if not self.is_oriented and NO_ORIENTATION not in self.notes:
            self.notes = [NO_ORIENTATION, *self.notes]


def make_not_a_volume_error(name: str, size: Sequence[int], remark: str = "") -> RefusalError:
    return RefusalError(
        f"{name} is not one 3D volume of single values, as its size is "
        f"{' × '.join(map(str, size))}; save one volume, with a mask's labels as 1, 2, 3{remark}"
    )


def get_axes(image: sitk.Image) -> Floats:
    """Return the direction matrix, with a unit vector in each column."""
    return np.reshape(image.GetDirection(), (3, 3))


def is_orthogonal(axes: Floats) -> bool:
    return np.allclose(axes.T @ axes, np.eye(3), atol=1e-6)


def orthogonalise(axes: Floats) -> Floats:
    left, _, right = np.linalg.svd(axes)
    return np.asarray(left @ right)


def set_geometry(image: sitk.Image, origin_mm: Floats, steps_mm: Floats) -> None:
    """Set the image's geometry in place, correcting rounding errors but keeping a shear.

    `steps_mm` has a column for each axis.
    """
    spacing_mm = np.linalg.norm(steps_mm, axis=0)
    if not (
        np.isfinite([origin_mm, *steps_mm]).all()
        and abs(np.linalg.det(steps_mm)) > SMALLEST_DETERMINANT * spacing_mm.prod()
    ):
        raise RefusalError("its header gives no usable spacing and axes; export it again")
    axes = steps_mm / spacing_mm
    corrected = orthogonalise(axes)
    moved_mm = np.abs(corrected - axes) @ (spacing_mm * image.GetSize())
    if not is_orthogonal(axes) and moved_mm.max() < spacing_mm.min() / 2:
        axes = corrected
    image.SetOrigin(origin_mm.tolist())
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection(axes.ravel().tolist())
