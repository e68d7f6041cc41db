"""Points, lines and ROIs from 3D Slicer, among them a reader's corrections of Hilum's marks."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean
from urllib.parse import unquote

import numpy as np

from hilum.errors import RefusalError, list_few
from hilum.formats.annotations import AnnotatedSource, Annotations, ContentReader, Outline
from hilum.formats.annotations.conventions import get_point_diameter, measure_box
from hilum.formats.annotations.corrections import find_review, is_hilums, read_box_record
from hilum.formats.annotations.documents import select_keys
from hilum.formats.annotations.markups import ControlPoint, Markup, read_markups
from hilum.formats.findings import MOST_FINDINGS_PER_SCAN, UNMEASURED_DIAMETER_MM
from hilum.formats.verdicts import REJECTED, Role
from hilum.imaging.geometry import Spheres
from hilum.imaging.voxel_grid import Point, as_point
from hilum.spec.data import Source

ENDINGS = (".json", ".fcsv")
UNCORRECTED = "they are Hilum's own marks, which nobody has corrected"
NUMBER = r"\d{1,3}(?:[.,]\d+)?"
SIZE = re.compile(rf"(?<![\d.,])((?:{NUMBER}\s?[x×]\s?){{0,2}}{NUMBER})\s?([mc])m\b", re.IGNORECASE)
# Slicer saves each line or ROI in a file of its own, so such files in a folder are one reading.
DEFAULT_NAME = re.compile(r"(?<![^/])(F|L|R|P|ROI|Line|PointList)(_\d+)?\.(mrk\.json|fcsv)$")


@dataclass(frozen=True)
class Mark:
    centre_mm: Point
    diameter_mm: float | None
    role: Role = "nodule"
    rank: int | None = None  # if it began as one of Hilum's marks


@dataclass(frozen=True)
class Reading:
    marks: list[Mark]
    unused_as: str = ""
    boxes: list[Mark] = field(default_factory=list)  # Hilum's ROIs that a reader has changed
    scan: str = ""  # as those name it


class SlicerReader(ContentReader):
    def claims(self, keys: Collection[str], spec: Source) -> bool:
        return bool(select_keys(keys, *ENDINGS))

    def read(self, source: AnnotatedSource) -> Annotations:
        parsed = source.parse(select_keys(source.keys, *ENDINGS), parse_reading, version=2)
        readings = {key: reading for key, reading in parsed.items() if reading}
        unused = {key: reading.unused_as for key, reading in readings.items() if reading.unused_as}
        # A changed ROI shows that its scan was read, also if the point list was left as it was.
        boxed = {reading.scan for reading in readings.values() if reading.boxes}
        by_scan: dict[str, dict[str, Reading]] = defaultdict(dict)
        for key, reading in readings.items():
            if key not in unused:
                if scan := _find_scan(source, key, reading):
                    by_scan[scan][key] = reading
                else:
                    unused[key] = "neither their names nor their folders name a scan"
        for key, reading in readings.items():
            if unused.get(key) == UNCORRECTED and _name_scan(key) in boxed & by_scan.keys():
                by_scan[_name_scan(key)][key] = reading
                del unused[key]
        outlines = [
            outline
            for scan, own in by_scan.items()
            for outline in _size(source.spec, scan, _apply_boxes(own))
        ]
        files = [key for own in by_scan.values() for key in own]
        return Annotations(files, outlines=outlines, read_scans=list(by_scan), unused=unused)


def parse_reading(path: Path) -> Reading | None:
    if (markups := read_markups(path)) is None:
        return None
    marks: list[Mark] = []
    boxes: list[Mark] = []
    scan, is_read, has_hilums = "", False, False
    # Slicer saves each ROI apart, so one counts as deleted only where others are still in the file.
    kept = {box.rank for box in map(read_box_record, markups) if box}
    for markup in markups:
        if box := read_box_record(markup):
            scan, has_hilums = box.scan, True
            if box.is_changed_in(markup):
                boxes += [replace(mark, rank=box.rank) for mark in _read_markup(markup)]
            if box.is_abandoned_in(markup):
                marks.append(Mark(box.centre_mm, measure_box(box.size_mm), "rejected"))
        elif is_hilums(markup):
            review, has_hilums = find_review(markup, kept), True
            marks += [replace(_read_point(markup, p), rank=rank) for rank, p in review.accepted]
            marks += [Mark(row[:3], row[3], "rejected", rank) for rank, row in review.rejected]
            marks += [Mark(row[:3], row[3], "excluded", rank) for rank, row in review.hidden]
            is_read |= review.is_changed
        else:
            marks += (own := _read_markup(markup))
            # An older Hilum wrote an empty list, without a unit, where it found nothing.
            is_empty_list = markup.type == "Fiducial" and not markup.control_points
            is_read |= bool(own) or (is_empty_list and markup.coordinate_units is not None)
    cause = UNCORRECTED if has_hilums else "they hold no placed point, line or ROI"
    return Reading(marks, "" if is_read or boxes else cause, boxes, scan)


def _apply_boxes(readings: dict[str, Reading]) -> list[tuple[str, Mark]]:
    """Return a scan's marks with their files, and each changed ROI in the place of its point."""
    marks = [(key, mark) for key, reading in readings.items() for mark in reading.marks]
    dropped = {mark.rank for _, mark in marks if mark.role != "nodule"}
    changed = (box for reading in readings.values() for box in reading.boxes)
    boxes = {box.rank: box for box in changed if box.rank not in dropped}
    reader = next((key for key, mark in marks if mark.rank), next(iter(readings)))
    kept = [(key, mark) for key, mark in marks if mark.rank not in boxes]
    return kept + [(reader, box) for box in boxes.values()]


def _read_markup(markup: Markup) -> list[Mark]:
    points = markup.placed_points
    if markup.type == "Fiducial":
        return [_read_point(markup, point) for point in points]
    if markup.type == "Line" and len(points) == 2:
        start_mm, end_mm = (markup.to_lps(point.position) for point in points)
        return [Mark(as_point((start_mm + end_mm) / 2), math.dist(start_mm, end_mm) or None)]
    if markup.type == "ROI" and (markup.center or points) and markup.size and all(markup.size):
        centre_mm = markup.to_lps(markup.center or points[0].position)
        return [Mark(as_point(centre_mm), measure_box(markup.size))]
    if markup.type in ("ROI", "ClosedCurve") and points:  # a lesion, which must not be missed
        raise RefusalError(
            "it has a closed curve or a flat ROI; mark the lesion with a line instead"
        )
    return []


def _read_point(markup: Markup, point: ControlPoint) -> Mark:
    diameter_mm = None
    # Slicer names a new point after its list, in which a size may be the slices' thickness.
    label = "" if re.search(r"-\d+$", point.label) else point.label
    # Hilum's own label comes first in a text, so the last size in it is the reader's.
    if sizes := SIZE.findall(label) or SIZE.findall(point.description):
        numbers, unit = sizes[-1]
        sides = [float(side.replace(",", ".")) for side in re.findall(NUMBER, numbers)]
        diameter_mm = mean(sides) * (10 if unit.lower() == "c" else 1) or None
    is_rejected = REJECTED.search(f"{point.label} {point.description}")
    centre_mm = as_point(markup.to_lps(point.position))
    return Mark(centre_mm, diameter_mm, "rejected" if is_rejected else "nodule")


def _name_scan(key: str) -> str:
    """Return the id that Hilum would have named this file after, with slashes escaped."""
    return unquote(key.rpartition("/")[2].removesuffix(".mrk.json"))


def _find_scan(source: AnnotatedSource, key: str, reading: Reading) -> str | None:
    named = [name for name in (_name_scan(key), reading.scan) if name in source.scans]
    scans, marks = named[:1] or source.find_scans_for_file(key), reading.marks + reading.boxes
    if len(scans) <= 1:
        return next(iter(scans), None)
    holding = [s for s in scans if all(source.read_grid(s).holds(m.centre_mm) for m in marks)]
    if len(holding) != 1:
        raise RefusalError(
            f"{key} may be of any of the scans {list_few(scans)}. Name it after its scan's id, "
            "or put it in that scan's folder."
        )
    return holding[0]


def _size(spec: Source, scan: str, marks: list[tuple[str, Mark]]) -> Iterator[Outline]:
    """Give each bare point the size of a lesion that was measured around it, or the spec's."""
    if len(marks) > MOST_FINDINGS_PER_SCAN:
        raise RefusalError(
            f"The scan {scan} is over the limit of {MOST_FINDINGS_PER_SCAN:,} markups. "
            "Keep one for each lesion."
        )
    measured = Spheres.from_rows(
        [[*m.centre_mm, m.diameter_mm] for _, m in marks if m.diameter_mm and m.role == "nodule"]
    )
    for key, mark in marks:
        if mark.diameter_mm:
            diameter_mm = mark.diameter_mm
        elif mark.role != "nodule":
            diameter_mm = UNMEASURED_DIAMETER_MM
        elif (around := measured.hold(np.array([mark.centre_mm]))[0]).any():
            diameter_mm = float(measured.diameters_mm[around].mean())
        else:
            diameter_mm = get_point_diameter(
                spec, key, "Put a size such as 8 mm in each one's name"
            )
        yield Outline(scan, mark.centre_mm, diameter_mm, DEFAULT_NAME.sub("", key), mark.role)
