"""The images in a DICOM file, one or many: where each lies, and its values."""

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

from hilum.errors import RefusalError
from hilum.imaging.geometry import Floats
from hilum.imaging.io.dicom.headers import END, PIXELS, find_words_to_redact, read_tags
from hilum.imaging.io.dicom.padding import (
    find_declared_padding,
    find_undeclared_padding,
    pad_with_air,
)
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.tags import (
    FrameTags,
    is_derived,
    parse_number,
    read_frame_tags,
    read_modality,
)
from hilum.imaging.io.limits import MOST_SLICES, make_damage_error, refuse_if_too_large
from hilum.imaging.privacy import redact_path

Pixels = NDArray[np.float32]

PIXEL_FORMAT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")
BEYOND_ANY_METAL_HU = 40_000


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    file_name: str  # as a message may show it
    position_mm: Floats
    layout: Floats  # row direction, column direction, spacing along x and y, columns, rows
    slope: float
    intercept: float
    other_unit: str | None
    acquisition: tuple[int, int]
    is_derived: bool
    thickness_mm: float
    number: int  # within its file, from 1
    header: pydicom.Dataset  # of its file


def list_frames(path: Path) -> list[Frame]:
    """List a file's images from its header alone."""
    with _open_dicom(path, before=PIXELS) as (tags, name):
        if "Rows" not in tags or "BitsAllocated" not in tags:
            raise make_damage_error(name)
        if (kind := read_modality(tags)) == "MR":
            raise RefusalError(
                "its modality is MR, and only CT is read from DICOM; convert each patient's "
                "folder with `mkdir -p NEW && dcm2niix -z y -f %s_%d -o NEW FOLDER`, and use NEW"
            )
        if kind != "CT":
            raise RefusalError(f"its modality is {kind or 'not given'}, and only CT is read")
        if tags.get("SamplesPerPixel", 1) != 1 or "ModalityLUTSequence" in tags:
            raise RefusalError(f"{name} holds colours or a look-up table, not Hounsfield units")
        count = int(tags.get("NumberOfFrames") or 1)
        refuse_if_too_large([tags.Columns, tags.Rows, count])
        refuse_if_too_many(count)
        try:
            frames = enumerate(read_frame_tags(tags), 1)
            return [_build_frame(path, name, own, number) for number, own in frames]
        except (TypeError, ValueError):
            raise RefusalError(
                f"{name} does not say where its slice is, or how large; export it again"
            ) from None


def refuse_if_too_many(slices: int) -> None:
    if slices > MOST_SLICES:
        raise RefusalError(f"it has {slices:,} images; the limit is {MOST_SLICES:,}, so split it")


def read_frame_values(frames: Sequence[Frame]) -> list[Pixels]:
    """Read all the frames of one file, rescaled, with padding as air."""
    with _open_dicom(frames[0].path, before=END) as (tags, _):
        stored = read_stored_values(tags, len(frames))
        return [_rescale(*pair, tags) for pair in zip(frames, stored, strict=True)]


def _rescale(frame: Frame, stored: NDArray[Any], tags: pydicom.Dataset) -> Pixels:
    is_hu = frame.other_unit is None
    corner = stored[[0, 0, -1, -1], [0, -1, 0, -1]].max()
    if is_hu and corner * frame.slope + frame.intercept > BEYOND_ANY_METAL_HU:
        # Negative values were written into unsigned pixels.
        stored = stored.astype(np.int16) if stored.itemsize == 2 else stored
    values: Pixels = (stored * frame.slope + frame.intercept).astype(np.float32)
    pad_with_air(values, find_declared_padding(stored, tags))
    if is_hu:
        pad_with_air(values, find_undeclared_padding(values))
    return values


@contextmanager
def _open_dicom(path: Path, before: BaseTag) -> Iterator[tuple[pydicom.Dataset, str]]:
    """Yield the tags, and the file's name as a message may show it."""
    name = "one of its files"
    # Neither warnings nor errors are passed on, as they may quote patients' details.
    with path.open("rb") as file, quiet_pydicom():
        try:
            tags = read_tags(file, before)
            name = redact_path(path.name, find_words_to_redact(path.name, tags))
            yield tags, name
        except (RefusalError, MemoryError):
            raise
        except Exception:  # pydicom meets damaged bytes with errors of many kinds
            raise make_damage_error(name) from None


def _build_frame(path: Path, name: str, tags: FrameTags, number: int) -> Frame:
    rescale = "PixelValueTransformationSequence"
    return Frame(
        path,
        name,
        *tags.placement(),
        slope=float(tags.find(rescale, "RescaleSlope") or 1),
        intercept=float(tags.find(rescale, "RescaleIntercept") or 0),
        other_unit=tags.other_unit(),
        acquisition=tags.acquisition(),
        is_derived=is_derived(tags.file),
        thickness_mm=parse_number(tags.find("PixelMeasuresSequence", "SliceThickness")),
        number=number,
        header=tags.file,
    )


def read_stored_values(tags: pydicom.Dataset, count: int) -> Iterator[NDArray[Any]]:
    syntax = tags.file_meta.get("TransferSyntaxUID") or ExplicitVRLittleEndian
    if syntax.is_compressed and syntax != RLELossless:
        for frame in generate_frames(tags.PixelData, number_of_frames=count):
            yield _decompress(frame, tags, syntax)
    else:
        tags.file_meta.TransferSyntaxUID = syntax
        decoded = get_decoder(syntax).iter_array(tags, allow_excess_frames=False)
        yield from (pixels for pixels, _ in decoded)


def _decompress(frame: bytes, tags: pydicom.Dataset, syntax: UID) -> NDArray[Any]:
    """Decode a frame with ITK's codecs. Other tags are withheld: ITK rescales all frames alike."""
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
