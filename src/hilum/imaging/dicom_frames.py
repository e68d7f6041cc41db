"""The images in a DICOM file, one or many: where each lies, and its values."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.tag import BaseTag
from pydicom.uid import (
    UID,
    ExplicitVRLittleEndian,
    RLELossless,
    SecondaryCaptureImageStorage,
)
from scipy import ndimage

from hilum.errors import RefusalError
from hilum.imaging.dicom_headers import END, PIXELS, read_tags, words_to_hide
from hilum.imaging.geometry import Floats
from hilum.imaging.limits import MOST_SLICES, damaged, refuse_if_too_large
from hilum.imaging.prepared import AIR_HU
from hilum.imaging.privacy import masked

Pixels = NDArray[np.float32]

# Rescale types and unit codes. Scanners also write US, "unspecified", on Hounsfield units.
MAY_BE_HU = ("", "US", "HU", "HU_MOD", "[HNSF'U]")
PIXEL_FORMAT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
STILL_AIR_HU = -900


@dataclass(frozen=True)
class Frame:
    path: Path
    position_mm: Floats
    layout: Floats  # row direction, column direction, spacing along x and y, columns, rows
    slope: float
    intercept: float
    other_unit: str | None


def frames_in(path: Path) -> list[Frame]:
    """From the header alone."""
    with _opened(path, before=PIXELS) as (tags, name):
        if "Rows" not in tags or "BitsAllocated" not in tags:
            raise damaged(name)
        if tags.get("Modality") != "CT":
            raise RefusalError(f"its modality is {tags.get('Modality')}, and only CT is read")
        if tags.get("SamplesPerPixel", 1) != 1 or "ModalityLUTSequence" in tags:
            raise RefusalError(f"{name} holds colours or a look-up table, not Hounsfield units")
        count = int(tags.get("NumberOfFrames") or 1)
        refuse_if_too_large([tags.Columns, tags.Rows, count])
        refuse_if_too_many(count)
        own_groups = tags.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
        try:
            if len(own_groups) != count:
                raise ValueError
            shared = tags.get("SharedFunctionalGroupsSequence") or []
            return [_frame(path, tags, [own, *shared]) for own in own_groups]
        except (TypeError, ValueError):
            raise RefusalError(
                f"{name} does not say where its slice is, or how large; export it again"
            ) from None


def refuse_if_too_many(slices: int) -> None:
    if slices > MOST_SLICES:
        raise RefusalError(f"it has {slices:,} images; the limit is {MOST_SLICES:,}, so split it")


def values_of(frames: Sequence[Frame]) -> Iterator[Pixels]:
    """Of all the frames of one file, rescaled, with padding as air."""
    with _opened(frames[0].path, before=END) as (tags, _):
        for frame, stored in zip(frames, _stored_values(tags, len(frames)), strict=True):
            values = (stored * frame.slope + frame.intercept).astype(np.float32)
            if (padding := tags.get("PixelPaddingValue")) is not None:
                limit = tags.get("PixelPaddingRangeLimit")
                low, high = sorted([padding, padding if limit is None else limit])
                _pad_with_air(values, (stored >= low) & (stored <= high))
            yield values


@contextmanager
def _opened(path: Path, before: BaseTag) -> Iterator[tuple[pydicom.Dataset, str]]:
    """The tags, and the file's name as a message may show it."""
    name = "one of its files"
    # Neither warnings nor errors are passed on, as they may quote patients' details.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            tags = read_tags(file, before)
            name = masked(path.name, words_to_hide(path.name, tags))
            yield tags, name
        except (RefusalError, MemoryError):
            raise
        except Exception:  # pydicom meets damaged bytes with errors of many kinds
            raise damaged(name) from None


def _frame(path: Path, tags: pydicom.Dataset, groups: list[pydicom.Dataset]) -> Frame:
    def find(sequence: str, keyword: str, default: Any = None) -> Any:
        """Enhanced DICOM keeps in a frame's groups what plain DICOM keeps at the top."""
        holders = [*(group[sequence][0] for group in groups if group.get(sequence)), tags]
        values = (holder.get(keyword) for holder in holders)
        return next((value for value in values if value not in (None, "")), default)

    position_mm = np.array(find("PlanePositionSequence", "ImagePositionPatient"), float).reshape(3)
    axes = np.array(find("PlaneOrientationSequence", "ImageOrientationPatient"), float).reshape(6)
    pixel_mm = np.array(find("PixelMeasuresSequence", "PixelSpacing"), float).reshape(2)
    products = axes.reshape(2, 3) @ axes.reshape(2, 3).T
    if not (
        np.isfinite([*position_mm, *pixel_mm]).all()
        and pixel_mm.min() > 0
        and np.allclose(products, np.eye(2), atol=0.01)
    ):
        raise ValueError

    rescale = "PixelValueTransformationSequence"
    unit = str(find(rescale, "RescaleType", "")).upper()
    if unit in ("", "US"):
        codes = find("RealWorldValueMappingSequence", "MeasurementUnitsCodeSequence")
        unit = str(codes[0].get("CodeValue") or "") if codes else ""
    return Frame(
        path,
        position_mm,
        np.array([*axes, *pixel_mm[::-1], tags.Columns, tags.Rows]),
        slope=float(find(rescale, "RescaleSlope", 1)),
        intercept=float(find(rescale, "RescaleIntercept", 0)),
        other_unit=None if unit.upper() in MAY_BE_HU or "HOUNSFIELD" in unit else unit[:32],
    )


def _stored_values(tags: pydicom.Dataset, count: int) -> Iterator[NDArray[Any]]:
    syntax = tags.file_meta.get("TransferSyntaxUID") or ExplicitVRLittleEndian
    if syntax.is_compressed and syntax != RLELossless:
        for frame in generate_frames(tags.PixelData, number_of_frames=count):
            yield _decompressed(frame, tags, syntax)
    else:
        tags.file_meta.TransferSyntaxUID = syntax
        decoded = get_decoder(syntax).iter_array(tags, allow_excess_frames=False)
        yield from (pixels for pixels, _ in decoded)


def _decompressed(frame: bytes, tags: pydicom.Dataset, syntax: UID) -> NDArray[Any]:
    """ITK has the codecs. It gets no other tag, as it would give all frames one rescale."""
    if b"\xff\xd9" not in frame.rstrip(b"\0")[-16:]:
        raise EOFError  # every kind of JPEG ends so, and its codecs make up what is missing
    bare = pydicom.Dataset()
    for keyword in PIXEL_FORMAT:
        bare.add(tags[keyword])
    bare.SOPClassUID, bare.SOPInstanceUID = SecondaryCaptureImageStorage, UID("1.2")
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    bare.add_new(PIXELS, "OB", encapsulate([frame]))
    bare.file_meta = pydicom.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    with NamedTemporaryFile(suffix=".dcm") as file:
        bare.save_as(file.name, enforce_file_format=True)
        image = sitk.ReadImage(file.name, imageIO="GDCMImageIO")
    return np.reshape(sitk.GetArrayFromImage(image), (tags.Rows, tags.Columns))


def _pad_with_air(values: Pixels, is_padding: NDArray[np.bool_]) -> None:
    """Only from the edge inwards, since some scanners pad with a value that tissue has too."""
    if (values[is_padding] > STILL_AIR_HU).any():
        edge = np.ones_like(is_padding)
        edge[1:-1, 1:-1] = False
        values[ndimage.binary_propagation(edge & is_padding, mask=is_padding)] = AIR_HU
