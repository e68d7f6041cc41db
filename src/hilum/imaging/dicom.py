"""DICOM series. The grid is built from each slice's own position, never from the file order."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import ndimage

from hilum.errors import RefusalError
from hilum.imaging.files import clamp_to_hu, read_with_itk, refuse_if_too_large
from hilum.imaging.geometry import Floats
from hilum.imaging.prepared import AIR_HU

POSITION_TOLERANCE_MM = 0.05
LARGEST_GAP_MM = 10.5
BARE_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file without the preamble starts
PIXELS = NDArray[np.float32]


class Header(BaseModel):
    """What sorting files into series needs. It holds no patient's name."""

    series: str
    patient: str
    role: Literal["slice", "other", "damaged"]


def read_header(name: str, first_bytes: bytes) -> Header | None:
    """None for a file that is no DICOM at all."""
    has_magic = first_bytes[128:132] == b"DICM" or first_bytes[:2] in BARE_FIRST_GROUPS
    # A failed copy of a slice named like IM0012 may be empty.
    has_name = re.search(r"\.dcm$|(^|/)[A-Z_-]*[0-9.]+$", name, re.IGNORECASE)
    if not has_magic and not has_name:
        return None
    try:
        tags = _read_tags(io.BytesIO(first_bytes))
        kind = (tags.get("SOPClassUID") or tags.file_meta.MediaStorageSOPClassUID).name
        if "Image Storage" not in kind or "Secondary Capture" in kind:
            return Header(series="", patient="", role="other")
        series = str(tags.SeriesInstanceUID)
        patient = str(tags.get("PatientID") or tags.get("StudyInstanceUID") or series).strip()
        is_view = tags.Modality in ("CR", "DX") or "LOCALIZER" in (tags.get("ImageType") or ())
        return Header(series=series, patient=patient, role="other" if is_view else "slice")
    except Exception:  # pydicom meets damaged bytes with errors of many kinds
        return Header(series="", patient="", role="damaged")


def _read_tags(file: Path | BinaryIO) -> pydicom.FileDataset:
    with warnings.catch_warnings(action="ignore"):  # they would quote patients' details
        return pydicom.dcmread(file, stop_before_pixels=True, force=True)


@dataclass(frozen=True)
class _Slice:
    path: Path
    instance: str
    position_mm: Floats
    layout: Floats  # row direction, column direction, spacing along x and y, columns, rows

    @classmethod
    def of(cls, path: Path) -> "_Slice":
        tags = _read_tags(path)
        if tags.get("Modality") != "CT":
            raise RefusalError(f"its modality is {tags.get('Modality')}, and only CT is read")
        if int(tags.get("NumberOfFrames") or 1) > 1:
            raise RefusalError(f"{path.name} is multi-frame DICOM; convert it to NIfTI")
        try:
            layout = [
                *tags.ImageOrientationPatient,
                *tags.PixelSpacing[::-1],
                tags.Columns,
                tags.Rows,
            ]
            position_mm = np.array(tags.ImagePositionPatient, float).reshape(3)
            return cls(path, tags.SOPInstanceUID, position_mm, np.array(layout, float).reshape(10))
        except (AttributeError, TypeError, ValueError):
            raise RefusalError(
                f"{path.name} does not say where its slice is; export it again"
            ) from None


def read_series(paths: Sequence[Path]) -> tuple[sitk.Image, list[str]]:
    """The series on an even, orthogonal grid, and notes on what it took to get there."""
    # A file that was copied twice is one slice.
    slices = list({(s.instance, *s.position_mm): s for s in map(_Slice.of, paths)}.values())
    layout = slices[0].layout
    if any(not np.allclose(other.layout, layout, atol=1e-3) for other in slices):
        raise RefusalError("its slices differ in orientation, spacing or size; export one stack")
    axes = np.array([layout[:3], layout[3:6], np.cross(layout[:3], layout[3:6])])
    slices.sort(key=lambda s: s.position_mm @ axes[2])
    places_mm = np.array([s.position_mm - slices[0].position_mm for s in slices]) @ axes.T
    depths_mm, pixel_mm = places_mm[:, 2], layout[6:8]
    step_mm = _slice_step_mm(depths_mm)
    refuse_if_too_large(
        [*layout[8:] + np.ptp(places_mm[:, :2], axis=0) / pixel_mm, depths_mm[-1] / step_mm]
    )

    notes, corner_mm = [], np.zeros(2)
    pixels = np.stack(
        [
            sitk.GetArrayFromImage(clamp_to_hu(read_with_itk(s.path, "GDCMImageIO")))[0]
            for s in slices
        ]
    )
    if np.abs(places_mm[:, :2]).max() > POSITION_TOLERANCE_MM:
        corner_mm = places_mm[:, :2].min(axis=0)
        pixels = _unshear(pixels, (places_mm[:, :2] - corner_mm) / pixel_mm)
        notes.append("The slices are sheared, as by gantry tilt, and were moved into line.")
    even_mm = np.linspace(0, depths_mm[-1], round(depths_mm[-1] / step_mm) + 1)
    if len(even_mm) != len(slices) or np.abs(even_mm - depths_mm).max() > POSITION_TOLERANCE_MM:
        pixels = _interpolate(pixels, np.interp(even_mm, depths_mm, range(len(slices))))
        notes.append(
            f"Slices are uneven, up to {np.diff(depths_mm).max():.3g} mm apart, and interpolated."
        )

    image = sitk.GetImageFromArray(pixels)
    image.SetOrigin((slices[0].position_mm + corner_mm @ axes[:2]).tolist())
    image.SetSpacing([*pixel_mm, even_mm[1]])
    image.SetDirection(axes.T.ravel().tolist())
    return image, notes


def _slice_step_mm(depths_mm: Floats) -> float:
    gaps_mm = np.diff(depths_mm)
    if not len(gaps_mm):
        raise RefusalError("it has only one slice; give the folder of the whole series")
    if gaps_mm.min() < POSITION_TOLERANCE_MM:
        raise RefusalError("several of its images lie at one position; export one acquisition")
    if gaps_mm.max() > LARGEST_GAP_MM:
        raise RefusalError(f"it has a gap of {gaps_mm.max():.1f} mm; export the missing slices")
    return float(np.median(gaps_mm))


def _unshear(pixels: PIXELS, shifts_xy: Floats) -> PIXELS:
    more_x, more_y = np.ceil(shifts_xy.max(axis=0).round(2)).astype(int)
    padded = np.pad(pixels, [(0, 0), (0, more_y), (0, more_x)], constant_values=AIR_HU)
    for plane, shift in zip(padded, shifts_xy, strict=True):
        plane[:] = ndimage.shift(plane, shift[::-1], order=1, mode="grid-constant", cval=AIR_HU)
    return padded


def _interpolate(pixels: PIXELS, indices: Floats) -> PIXELS:
    result = np.empty((len(indices), *pixels.shape[1:]), np.float32)
    for plane, index in zip(result, indices, strict=True):
        below = min(int(index), len(pixels) - 2)
        plane[:] = pixels[below] + (index - below) * (pixels[below + 1] - pixels[below])
    return result
