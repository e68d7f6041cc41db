"""What a DICOM file is and which series it belongs to, from its first bytes."""

import hashlib
import io
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, Literal

import numpy as np
import pydicom
from pydantic import BaseModel
from pydicom.filereader import read_dataset, read_partial
from pydicom.tag import BaseTag, Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian

from hilum.imaging.io.dicom.layouts import compute_normal, is_axial
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.tags import (
    is_derived,
    parse_number,
    read_frame_tags,
    read_modality,
    read_storage_class,
    read_text,
)
from hilum.imaging.persons import person_digest
from hilum.imaging.privacy import find_private_words, redact_path

HEADER_VERSION = 4  # raise it when a `Header` changes, so that stored ones are read again
BARE_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file without the preamble starts
META_START = 144  # after the preamble, the magic word and the length of the file's meta group
LARGEST_INFLATED_BYTES = 64 << 20
AFTER_SERIES = Tag("StudyID")
AFTER_IMAGE_FORMAT = Tag(0x0029, 0)
PIXELS = Tag("PixelData")
PIXELS_TAG_BYTES = b"\xe0\x7f\x10\x00"
END = Tag(0xFFFF, 0xFFFF)
SAMPLED_PIXEL_BYTES = 128 << 10
LONGEST_TEXT = 64  # that DICOM allows in a description
CAPTURE = "Secondary Capture Image"


class SlicePlacement(BaseModel):
    """Where the CT images of a file lie, and what tells their stack from another."""

    ends_mm: list[tuple[float, float, float]]  # the one position, or the lowest and the highest
    count: int = 1
    layout: tuple[float, ...]
    thickness_mm: float
    kernel: str
    acquisition: tuple[int, int]  # temporal position and acquisition number
    time_s: float  # of the day
    number: float  # InstanceNumber
    is_derived: bool
    instance: str  # a digest of SOPInstanceUID
    pixels: str  # a digest of the first of them, or empty if they were not read


class Header(BaseModel):
    """The tags that sort files into series. Of a name, it holds only the words in the path."""

    role: Literal["slice", "other", "damaged"]
    series: str = ""
    study: str = ""
    patient: str = ""  # empty if PatientID is blank, as anonymised exports often leave it
    person: str = ""  # a digest of name and birth date; empty if they identify nobody
    kind: str = ""  # of a file that is passed over, or will be unless it is part of a stack
    private_words: list[str] = []
    is_ct: bool = False
    series_number: str = ""
    frame: str = ""  # FrameOfReferenceUID
    day: str = ""  # a checksum of StudyDate, too short to give it away
    placement: SlicePlacement | None = None
    description: str = ""  # SeriesDescription, without the patient's name
    scanner: str = ""
    manufacturer: str = ""
    # For images that have no placement, as those of MRI have none.
    thickness_mm: float = 0
    is_axial: bool = False


def read_header(name: str, first_bytes: bytes) -> Header | None:
    """Parse a file's first bytes, or return None if it is not DICOM at all."""
    if not _may_be_dicom(name, first_bytes):
        return None
    with quiet_pydicom():
        # The first bytes may end within a sequence, so a shorter stretch is tried next.
        for before in (AFTER_IMAGE_FORMAT, AFTER_SERIES):
            with suppress(Exception):  # pydicom meets damaged bytes with errors of many kinds
                return _build_header(name, read_tags(io.BytesIO(first_bytes), before), first_bytes)
    return Header(role="damaged")


def read_header_alone(name: str, first_bytes: bytes) -> Header | None:
    """Act as `read_header`, but sample no pixels. Raise EOFError if it needs more bytes."""
    if not _may_be_dicom(name, first_bytes):
        return None
    ends: list[BaseTag] = []
    with quiet_pydicom(), suppress(Exception):
        tags = read_tags(io.BytesIO(first_bytes), AFTER_IMAGE_FORMAT, ends.append)
        if ends and ("ImagePositionPatient" in tags or read_modality(tags) != "CT"):
            header = _build_header(name, tags, first_bytes)
            if header.placement:
                header.placement.pixels = ""
            return header
    raise EOFError(name)


def _may_be_dicom(name: str, first_bytes: bytes) -> bool:
    is_marked = first_bytes[128:132] == b"DICM" or name.lower().endswith((".dcm", ".ima"))
    # A failed copy of a slice named like IM0012 is empty, or ends within the blank preamble.
    is_blank = not any(first_bytes[:132]) and re.search(r"(^|/)[A-Za-z_-]*[0-9.]+$", name)
    return bool(is_marked or is_blank or first_bytes[:2] in BARE_FIRST_GROUPS)


def read_tags(
    file: BinaryIO, before: BaseTag, on_stop: Callable[[BaseTag], None] = lambda _: None
) -> pydicom.Dataset:
    first_unread = int(before)

    def stop(tag: BaseTag, *_: object) -> bool:
        if is_past := int(tag) >= first_unread:  # pydicom compares tags slowly
            on_stop(tag)
        return is_past

    start = file.read(1024)
    file.seek(0)
    if DeflatedExplicitVRLittleEndian.encode() not in start:
        return read_partial(file, stop, force=True)
    # pydicom would inflate all of it, however large, and fail on a file's first bytes alone.
    file.seek(META_START + int.from_bytes(start[META_START - 4 : META_START], "little"))
    packed = file.read(LARGEST_INFLATED_BYTES)
    inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, LARGEST_INFLATED_BYTES)
    tags = read_dataset(io.BytesIO(inflated), False, True, stop_when=stop)
    tags.file_meta = pydicom.FileMetaDataset()
    return tags


def find_words_to_redact(path: str, tags: pydicom.Dataset) -> list[str]:
    return find_private_words(path, str(tags.get("PatientName") or ""), str(tags.get("PatientID")))


def digest_uid(uid: str) -> str:
    return _digest(uid.encode())


def _build_header(name: str, tags: pydicom.Dataset, first_bytes: bytes) -> Header:
    words, storage = find_words_to_redact(name, tags), read_storage_class(tags)
    is_ct = read_modality(tags) == "CT"
    placement = _read_placement(tags, first_bytes) if is_ct and "Rows" in tags else None
    if kind := _kind_if_no_slice(tags, is_placed=placement is not None):
        return Header(role="other", kind=kind, private_words=words)
    series, date = read_text(tags, "SeriesInstanceUID"), read_text(tags, "StudyDate")
    # A file that is cut short lacks its series too, but also all that follows.
    is_whole = bool(series) or "Rows" in tags
    if not is_whole or not (storage or read_modality(tags)):
        return Header(role="damaged", private_words=words)
    return Header(
        role="slice",
        series=series,
        study=read_text(tags, "StudyInstanceUID") or series,
        patient=read_text(tags, "PatientID"),
        person=person_digest(read_text(tags, "PatientName"), read_text(tags, "PatientBirthDate")),
        kind=CAPTURE if "Secondary Capture" in storage else "",
        private_words=words,
        is_ct=is_ct,
        series_number=read_text(tags, "SeriesNumber"),
        frame=read_text(tags, "FrameOfReferenceUID"),
        day=_digest(date.encode())[:2] if date else "",
        placement=placement,
        description=read_free_text(tags, "SeriesDescription"),
        scanner=read_free_text(tags, "Manufacturer", "ManufacturerModelName"),
        manufacturer=read_free_text(tags, "Manufacturer"),
        thickness_mm=parse_number(read_text(tags, "SliceThickness")),
        is_axial=is_axial(placement.layout if placement else _read_orientation(tags)),
    )


def read_free_text(tags: pydicom.Dataset, *keywords: str) -> str:
    """Join tags that a person may have typed, without control characters or the patient's name."""
    text = " ".join(read_text(tags, keyword)[:LONGEST_TEXT] for keyword in keywords).strip()
    text = "".join(character if character.isprintable() else " " for character in text)
    return redact_path(text, find_words_to_redact(text, tags))


def _read_orientation(tags: pydicom.Dataset) -> list[float]:
    """Return the row and column directions, or zeros if they are not given."""
    with suppress(ValueError):
        if len(parts := read_text(tags, "ImageOrientationPatient").split("\\")) == 6:
            return [float(part) for part in parts]
    return [0.0] * 6


def _read_placement(tags: pydicom.Dataset, first_bytes: bytes) -> SlicePlacement | None:
    try:
        if "ImagePositionPatient" not in tags:  # enhanced files place their frames further on
            tags = read_tags(io.BytesIO(first_bytes), before=PIXELS)
        frames = read_frame_tags(tags)
        positions_mm, layouts = zip(*(frame.placement() for frame in frames), strict=True)
    except Exception:  # the reader will name the cause
        return None
    if len(frames) > 1:
        depths_mm = np.array(positions_mm) @ compute_normal(layouts[0])
        positions_mm = positions_mm[depths_mm.argmin()], positions_mm[depths_mm.argmax()]
    instance = read_text(tags, "SOPInstanceUID")
    pixels_start = max(first_bytes.find(PIXELS_TAG_BYTES), 0)
    return SlicePlacement(
        ends_mm=[position_mm.tolist() for position_mm in positions_mm],
        count=len(frames),
        layout=layouts[0].tolist(),
        thickness_mm=parse_number(frames[0].find("PixelMeasuresSequence", "SliceThickness")),
        kernel=frames[0].find("CTReconstructionSequence", "ConvolutionKernel"),
        acquisition=frames[0].acquisition(),
        time_s=_parse_time_s(
            read_text(tags, "AcquisitionTime") or read_text(tags, "AcquisitionDateTime")[8:]
        ),
        number=parse_number(read_text(tags, "InstanceNumber")),
        is_derived=is_derived(tags),
        instance=digest_uid(instance) if instance else "",
        pixels=_digest(first_bytes[pixels_start : pixels_start + SAMPLED_PIXEL_BYTES]),
    )


def _kind_if_no_slice(tags: pydicom.Dataset, *, is_placed: bool) -> str | None:
    """Return what a file is, such as a localiser or report, or None if it may be a slice."""
    storage, image_type = read_storage_class(tags), read_text(tags, "ImageType")
    is_colour = tags.get("SamplesPerPixel") == 3
    if "Secondary Capture" in storage:
        # Converters and workstations store whole CT series so, but screenshots too.
        can_be_hu = "RescaleIntercept" in tags or tags.get("PixelRepresentation") == 1
        is_deep = not is_colour and tags.get("BitsAllocated") != 8
        if not (is_placed and can_be_hu and is_deep) or "SCREEN SAVE" in image_type:
            return storage.partition(" Storage")[0]
    elif storage and "Image Storage" not in storage:  # the oldest files have no storage class
        return storage.partition(" Storage")[0]
    if "LOCALIZER" in image_type:
        return "Localiser"
    if read_modality(tags) == "CT" and is_derived(tags) and "Rows" in tags:
        is_nowhere = not read_text(tags, "ImagePositionPatient") and "NumberOfFrames" not in tags
        if is_colour or is_nowhere:
            return "Picture"
    return "Radiograph" if read_modality(tags) in ("CR", "DX") else None


def _parse_time_s(time: str) -> float:
    """Convert a time of day, written as HHMMSS.FFFFFF, to seconds. A blank one gives 0."""
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)", time)
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3]) if match else 0


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
