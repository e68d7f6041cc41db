"""What DICOM SEG, RTSTRUCT and SR files share: opening one, and the images that it refers to."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom.dataelem import RawDataElement

from hilum.errors import RefusalError
from hilum.imaging.io.dicom.headers import END, digest_uid, read_tags
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.tags import read_text
from hilum.imaging.privacy import find_private_words, redact_path

# The last is Label Map Segmentation, which pydicom has no name for yet.
SEG_KINDS = ("Segmentation", "Label Map Segmentation", "1.2.840.10008.5.1.4.1.1.66.7")
RTSTRUCT_KINDS = ("RT Structure Set",)
SR_KINDS = ("Enhanced SR", "Comprehensive SR", "Comprehensive 3D SR", "Extensible SR")
UNDEFINED = 0xFFFFFFFF  # as the length of a value
HILUM = re.compile(r"hilum\b", re.IGNORECASE)


@dataclass(frozen=True)
class Provenance:
    """Which object a label file is, and what it was drawn on."""

    uid: str  # its SOPInstanceUID, which its copies share
    series: list[str]
    instances: list[str]  # some of the slices
    frames: list[str]  # FrameOfReferenceUIDs
    patient: str  # a digest of PatientID
    is_hilums: bool  # written by Hilum, and so not by a reader


@contextmanager
def open_label_file(path: Path) -> Iterator[pydicom.Dataset]:
    # Neither warnings nor errors are passed on, as they may quote patients' details.
    with path.open("rb") as file, quiet_pydicom():
        try:
            tags = read_tags(file, END)
            if is_cut_short(tags):
                raise EOFError
            yield tags
        except (RefusalError, MemoryError):
            raise
        except Exception:  # pydicom meets damaged bytes with errors of many kinds
            raise RefusalError("it is damaged or cut short; export it again") from None


def build_provenance(
    tags: pydicom.Dataset,
    series: list[pydicom.Dataset],
    instances: list[pydicom.Dataset],
    frames: list[str],
) -> Provenance:
    """Build it from the sequence items that refer to series and to slices."""
    return Provenance(
        uid=read_text(tags, "SOPInstanceUID"),
        series=_distinct([read_text(item, "SeriesInstanceUID") for item in series]),
        instances=_distinct([read_text(one, "ReferencedSOPInstanceUID") for one in instances[:3]]),
        frames=_distinct([read_text(tags, "FrameOfReferenceUID"), *frames]),
        patient=digest_uid(read_text(tags, "PatientID")),
        is_hilums=is_hilums(tags),
    )


def is_hilums(tags: pydicom.Dataset) -> bool:
    makers = (read_text(tags, name) for name in ("Manufacturer", "ManufacturerModelName"))
    return any(map(HILUM.match, makers))


def list_items(holder: pydicom.Dataset, *sequences: str) -> list[pydicom.Dataset]:
    """Return the items at the end of a path of nested sequences, any of which may be absent."""
    items = [holder]
    for sequence in sequences:
        items = [own for item in items for own in item.get(sequence) or []]
    return items


def read_meaning(holder: pydicom.Dataset, sequence: str) -> str:
    return next((read_text(code, "CodeMeaning") for code in list_items(holder, sequence)), "")


def redact_name(text: str, tags: pydicom.Dataset) -> str:
    """Mask the patient's name in the name of a structure, which is stored and shown."""
    name, patient = read_text(tags, "PatientName"), read_text(tags, "PatientID")
    words = find_private_words(text, name, patient)
    # A phantom may be called Lung^Tumour, and such words give nobody away.
    return redact_path(text, {*words} - {"lung", "nodule", "tumor", "tumour", "lesion", "mass"})


def is_cut_short(tags: pydicom.Dataset) -> bool:
    """Tell whether the file ends within its last value, of which pydicom takes what is left."""
    last = tags.get_item(max(tags.keys()), keep_deferred=True)
    return isinstance(last, RawDataElement) and len(last.value or b"") < last.length < UNDEFINED


def _distinct(uids: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, uids)))
