"""The one entry point for reading CT, for preprocessing, prediction, `inspect` and `convert`."""

from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from hilum.errors import RefusalError
from hilum.imaging.hounsfield import AIR_OR_LUNG_HU, check_hu, clamp_to_hu
from hilum.imaging.io.dicom.series import read_series
from hilum.imaging.io.files import read_as_stored, read_volume, scan_suffix
from hilum.imaging.io.in_memory import ScanInput, as_volume
from hilum.imaging.prepared import AIR_HU, DENSEST_HU
from hilum.imaging.resampling import compute_world_bounds, unshear
from hilum.imaging.slice_numbers import SliceNumbers
from hilum.imaging.volume import Volume, get_axes, is_orthogonal

PLAUSIBLE_EXTENT_MM = (5, 2500)
FINEST_SPACING_MM = 0.01
LARGEST_BOX_M3 = 2


def read_ct(scan: ScanInput) -> tuple[sitk.Image, list[str]]:
    """Return a scan in Hounsfield units and LPS order, and the reader's notes."""
    volume = read_ct_volume(scan)
    return volume.image, volume.notes


def read_ct_volume(scan: ScanInput) -> Volume:
    """Read as `read_ct` does, and keep what else the header says, such as `is_oriented`."""
    volume = read_orthogonal(scan)
    refuse_other_units(volume)
    return volume


def read_orthogonal(scan: ScanInput) -> Volume:
    """Read as `read_ct` does, but keep values whose header names another unit as they are."""
    if isinstance(scan, sitk.Image):
        volume = _convert_to_hu(as_volume(scan))
    elif scan_suffix(scan[0].name):
        volume = _convert_to_hu(read_as_stored(scan[0]))
    else:
        volume = read_series(scan)
    if min(volume.image.GetSize()) == 1:
        raise RefusalError("it has only one slice; export the whole scan")
    refuse_implausible_size(volume.image)
    volume.slice_numbers = volume.slice_numbers or SliceNumbers.count(volume.image)
    straighten(volume)
    if not np.allclose(get_axes(volume.image), np.eye(3), atol=0.1):  # to spare a copy
        volume.image = sitk.DICOMOrient(volume.image, "LPS")
    return volume


def read_any(scan: ScanInput) -> Volume:
    """Read a file or a DICOM series on its own grid, whatever its values measure."""
    if isinstance(scan, sitk.Image):
        return as_volume(scan)
    if scan_suffix(scan[0].name):
        return read_volume(scan[0])
    return replace(read_series(scan), is_series=True)


def straighten(volume: Volume) -> None:
    """Resample a sheared CT onto orthogonal axes."""
    if not is_orthogonal(get_axes(volume.image)):
        volume.image = unshear(volume.image)
        volume.notes.append("Its axes are sheared, as by gantry tilt, and it was resampled.")


def clamp_if_ct(values: NDArray[Any]) -> tuple[NDArray[np.float32], list[str]] | None:
    """Return Hounsfield units as the DICOM reader gives them, and notes. None for other values."""
    if values.min() > AIR_OR_LUNG_HU[1]:  # to spare a copy
        return None
    clamped = values.astype(np.float32)
    try:
        return clamped, clamp_to_hu(clamped)
    except RefusalError:
        return None


def refuse_other_units(volume: Volume) -> None:
    if volume.other_unit:
        raise RefusalError(
            f"its header says that its values are {volume.other_unit}, not Hounsfield units; "
            "export the CT images that it was computed from"
        )


def _convert_to_hu(volume: Volume) -> Volume:
    if volume.other_unit:
        return volume
    stored = sitk.GetArrayViewFromImage(volume.image)
    if stored.dtype == np.int16 or np.isfinite([stored.min(), stored.max()]).all():
        volume.notes += check_hu(stored)
        volume.image = sitk.Clamp(volume.image, sitk.sitkFloat32, AIR_HU, DENSEST_HU)
    else:  # NaN takes a copy more
        voxels = sitk.GetArrayFromImage(volume.image)
        volume.notes += clamp_to_hu(voxels)
        image = sitk.GetImageFromArray(voxels, isVector=False)
        image.CopyInformation(volume.image)
        volume.image = image
    return volume


def refuse_implausible_size(image: sitk.Image, *, may_be_tiny: bool = False) -> None:
    """Refuse a size that shows a spacing in the wrong unit. Microscopy may be tiny."""
    low_mm, high_mm = compute_world_bounds(image)
    box_mm = high_mm - low_mm
    is_huge = box_mm.max() > PLAUSIBLE_EXTENT_MM[1] or np.prod(box_mm / 1000) > LARGEST_BOX_M3
    is_tiny = box_mm.max() < PLAUSIBLE_EXTENT_MM[0] or min(image.GetSpacing()) < FINEST_SPACING_MM
    if is_huge or (is_tiny and not may_be_tiny):
        extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
        sides = " × ".join(f"{side:.4g}" for side in extent_mm)
        raise RefusalError(f"it measures {sides} mm, which is implausible; check its spacing")
