"""DICOM measurement reports (TID 1500): where each measured finding is, and how large."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pydicom

from hilum.imaging.io.dicom.label_files import (
    Provenance,
    build_provenance,
    list_items,
    open_label_file,
    read_meaning,
    redact_name,
)
from hilum.imaging.io.dicom.tags import read_text
from hilum.imaging.structures import compute_diameter

# The codes of DICOM's own scheme.
REPORTS = ("126000", "126001", "126002", "126003")
MEASUREMENT_GROUP, FINDING, TRACKING_IDENTIFIER = "125007", "121071", "112039"
TRACKING_UID, WITHOUT_FINDINGS = "112040", "111241"
PIXEL_CENTRE = 0.5  # a report counts from the corner of the first pixel
MM_PER_UNIT = {"mm": 1, "cm": 10}
MM3_PER_UNIT = {"mm3": 1, "ul": 1, "cm3": 1000, "ml": 1000}
LENGTH_WORDS = ("diameter", "axis", "length")


@dataclass(frozen=True)
class Graphic:
    kind: str  # such as POINT, POLYLINE or CIRCLE
    points: list[list[float]]  # LPS millimetres, or with `instance` columns and rows
    instance: str = ""  # the slice that it is drawn on
    frame: int = 1  # within that, if it is a multi-frame file


@dataclass(frozen=True)
class MeasurementGroup:
    finding: str
    tracking_name: str
    tracking_uid: str  # shared by the groups of one finding
    graphics: list[Graphic]
    segments: list[tuple[str, int]]  # the SOPInstanceUID of a SEG file, and a segment in it
    diameter_mm: float | None  # from the stated volume, or else the mean of the stated lengths


@dataclass(frozen=True)
class Report:
    provenance: Provenance
    groups: list[MeasurementGroup]
    is_clear: bool  # it says that nothing was found


def read_report(path: Path) -> Report | None:
    """Return None for other kinds of structured report, such as one on radiation dose."""
    with open_label_file(path) as tags:
        if _read_concept(tags) not in REPORTS:
            return None
        items = list(_walk(tags))
        if not items:
            raise EOFError
        groups = [
            _read_group(one, tags)
            for one in items
            if _read_concept(one) == MEASUREMENT_GROUP and not _is_angle(one)
        ]
        evidence = ["CurrentRequestedProcedureEvidenceSequence", "ReferencedSeriesSequence"]
        slices = list_items(tags, *evidence, "ReferencedSOPSequence")
        frames = [read_text(item, "ReferencedFrameOfReferenceUID") for item in items]
        provenance = build_provenance(tags, list_items(tags, *evidence), slices, frames)
        values = (code for item in items for code in list_items(item, "ConceptCodeSequence"))
        is_clear = any(read_text(code, "CodeValue") == WITHOUT_FINDINGS for code in values)
        return Report(provenance, groups, is_clear)


def _read_group(group: pydicom.Dataset, tags: pydicom.Dataset) -> MeasurementGroup:
    items = list(_walk(group))
    named = {_read_concept(item): item for item in reversed(items)}
    graphics = [_read_graphic(item) for item in items if "GraphicData" in item]
    blank = pydicom.Dataset()
    return MeasurementGroup(
        redact_name(read_meaning(named.get(FINDING, blank), "ConceptCodeSequence"), tags),
        redact_name(read_text(named.get(TRACKING_IDENTIFIER, blank), "TextValue"), tags),
        read_text(named.get(TRACKING_UID, blank), "UID"),
        [one for at, one in enumerate(graphics) if one not in graphics[:at]],
        [
            (read_text(image, "ReferencedSOPInstanceUID"), int(image.ReferencedSegmentNumber))
            for item in items
            for image in list_items(item, "ReferencedSOPSequence")
            if image.get("ReferencedSegmentNumber")
        ],
        _read_diameter(items),
    )


def _is_angle(group: pydicom.Dataset) -> bool:
    """Tell whether a group measures only angles, whose legs would pass for a lesion's outline."""
    numbers = [item for item in _walk(group) if "MeasuredValueSequence" in item]
    names = [read_meaning(item, "ConceptNameCodeSequence").casefold() for item in numbers]
    return bool(names) and all(name.endswith("angle") for name in names)


def _read_graphic(item: pydicom.Dataset) -> Graphic:
    numbers, kind = list(map(float, item.GraphicData)), read_text(item, "GraphicType")
    width = 3 if item.ValueType == "SCOORD3D" else 2
    if not numbers or len(numbers) % width or not all(map(math.isfinite, numbers)):
        raise ValueError
    points = [numbers[start : start + width] for start in range(0, len(numbers), width)]
    if width == 3:
        return Graphic(kind, points)
    # Where the image is given only by a reference to another item, no scan will be found.
    image = next(iter(list_items(item, "ContentSequence", "ReferencedSOPSequence")), item)
    instance = str(image.get("ReferencedSOPInstanceUID") or "unknown")
    return Graphic(kind, points, instance, int(image.get("ReferencedFrameNumber") or 1))


def _read_diameter(items: list[pydicom.Dataset]) -> float | None:
    lengths_mm = []
    for item in items:
        meaning = read_meaning(item, "ConceptNameCodeSequence").casefold()
        for measured in list_items(item, "MeasuredValueSequence"):
            unit = read_text(measured.MeasurementUnitsCodeSequence[0], "CodeValue").casefold()
            value = float(measured.get("NumericValue") or 0)
            if not 0 < value < math.inf:
                continue
            if unit in MM3_PER_UNIT and meaning.startswith("volume"):
                return compute_diameter(value * MM3_PER_UNIT[unit])
            if unit in MM_PER_UNIT and any(word in meaning for word in LENGTH_WORDS):
                lengths_mm.append(value * MM_PER_UNIT[unit])
    return sum(lengths_mm) / len(lengths_mm) if lengths_mm else None


def _walk(holder: pydicom.Dataset) -> Iterator[pydicom.Dataset]:
    for item in list_items(holder, "ContentSequence"):
        yield item
        yield from _walk(item)


def _read_concept(item: pydicom.Dataset) -> str:
    codes = list_items(item, "ConceptNameCodeSequence")
    return read_text(codes[0], "CodeValue") if codes else ""
