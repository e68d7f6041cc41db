"""The series that a result refers to, and the identity of the objects that are made from it."""

import re
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID, ExplicitVRLittleEndian
from pydicom.valuerep import DA, TM

from hilum import __version__
from hilum.formats.writers import OutputCase
from hilum.imaging.geometry import Floats
from hilum.imaging.io.dicom.frames import Frame
from hilum.imaging.io.dicom.layouts import compute_normal
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.series import list_slices
from hilum.imaging.io.dicom.tags import read_text
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.telemetry import log

FOLDER = "dicom"
UNVERIFIED = "Unverified output of research software. Not for clinical use."
IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# Anonymisers drop or spoil these. They may be blank, but must be there, and pass their check.
REQUIRED: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["PatientID", "PatientName", "AccessionNumber", "StudyID"], str),
    **dict.fromkeys(["PatientBirthDate", "StudyDate"], DA),
    "StudyTime": TM,
    "PatientSex": hd.PatientSexValues,
}
UTF_8 = "ISO_IR 192"
FIRST_SERIES_NUMBER = 9001  # after those of any scanner


@dataclass(frozen=True)
class SourceSeries:
    slices: list[Frame]  # in order along their normal
    model: str  # its digest
    root: uuid.UUID  # of the UIDs, from all that shapes the result
    remarks: list[str]

    @property
    def instances(self) -> list[Dataset]:
        return list_instances(self.slices)

    def make_uid(self, *parts: object) -> UID:
        """Return a UID that is the same whenever the same result is made again."""
        return UID(f"2.25.{uuid.uuid5(self.root, repr(parts)).int}")

    def identify(self, modality: str, title: str) -> dict[str, Any]:
        """Return the arguments that say which object this is, and that Hilum made it."""
        return {
            "series_instance_uid": self.make_uid(modality, "series"),
            "series_number": FIRST_SERIES_NUMBER + (modality == "SR"),
            "series_description": f"Hilum {title} (research, unverified)",
            "sop_instance_uid": self.make_uid(modality),
            "instance_number": 1,
            "manufacturer": "Hilum",
            "manufacturer_model_name": "Hilum",
            "software_versions": (__version__, self.model),
            "device_serial_number": self.model,
            "transfer_syntax_uid": ExplicitVRLittleEndian,
        }

    def find_slice(self, point_mm: Floats) -> Frame:
        offsets_mm = np.array([one.position_mm for one in self.slices]) - point_mm
        return self.slices[np.abs(offsets_mm @ compute_normal(self.slices[0].layout)).argmin()]


def list_instances(slices: Iterable[Frame]) -> list[Dataset]:
    """Return the headers of the files that hold the slices."""
    return list({one.path: one.header for one in slices}.values())


def write_dicom_results(
    folder: Path,
    case: OutputCase,
    notes: list[str],
    build: Callable[[SourceSeries], Iterable[Dataset]],
    *settings: object,
) -> None:
    """Save what `build` makes for a scan, or add a note on why it can have no DICOM results."""
    first = case.case.files[0]
    if scan_suffix(first) or is_image(first):
        return _note_absence(case, notes, "it is not a DICOM series")
    with quiet_pydicom():
        slices = list_slices(case.case.image_and_mask([*case.paths])[0])
        uids = [[read_text(one, name) for name in IDENTIFIERS] for one in list_instances(slices)]
        if not all(map(all, uids)) or len({uid[2] for uid in uids}) < len(uids):
            return _note_absence(case, notes, "its UIDs are missing or repeated")
        shaping = repr([uids, case.case.id, case.model, __version__, *settings])
        series = SourceSeries(slices, case.model, uuid.uuid5(uuid.NAMESPACE_OID, shaping), notes)
        try:
            _repair_headers(series)
            results = list(build(series))
        except (
            AttributeError,
            KeyError,
            TypeError,
            ValueError,
        ):  # they may quote patients' details
            return _note_absence(case, notes, "its headers do not follow the standard")
        for result in results:
            result.ContentQualification = "RESEARCH"
            file = folder / FOLDER / case.name.removesuffix(".nii.gz") / f"{result.Modality}.dcm"
            file.parent.mkdir(parents=True, exist_ok=True)
            result.save_as(file, enforce_file_format=True)
    return None


def _note_absence(case: OutputCase, notes: list[str], cause: str) -> None:
    notes.append(f"It has no DICOM results, as {cause}.")
    log.warning("no DICOM results", scan=case.title, reason=cause)


def _repair_headers(series: SourceSeries) -> None:
    """Mend, in memory, the header that results copy their patient and study from."""
    first = series.slices[0].header
    first.remove_private_tags()
    first.decode()
    first.SpecificCharacterSet = UTF_8  # highdicom refuses several others
    first.FrameOfReferenceUID = first.get("FrameOfReferenceUID") or series.make_uid("frame")
    for name, check in REQUIRED.items():
        text = read_text(first, name)
        if check in (DA, TM):  # old scanners wrote 2024.03.01 and 12:30:00
            text = re.sub("[-.]" if check is DA else ":", "", text)
        first.add_new(name, dictionary_VR(name), text if _is_valid(text, check) else "")


def _is_valid(text: str, check: Callable[[str], object]) -> bool:
    with suppress(ValueError):
        return bool(check(text))
    return False
