"""DICOM measurement reports (TID 1500 SR), as viewers save their measurements."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hilum.errors import RefusalError
from hilum.formats.annotations import AnnotatedSource, Annotations, ContentReader
from hilum.formats.annotations.drawings import (
    HILUMS_OWN,
    NO_SCAN,
    ReferencedScans,
    measure_slice_step,
    parse_segs,
    place_drawings,
)
from hilum.formats.annotations.lesions import Reading, outline_lesions
from hilum.formats.annotations.structures import is_lesion_name
from hilum.imaging.geometry import Floats
from hilum.imaging.io.dicom.label_files import SR_KINDS
from hilum.imaging.io.dicom.sr import PIXEL_CENTRE, Graphic, MeasurementGroup, Report, read_report
from hilum.imaging.polygons import measure_polygon
from hilum.imaging.structures import Piece, Structure, join_pieces
from hilum.imaging.voxel_grid import as_point

Shape = tuple[str, Floats]  # a graphic's kind, and its points in LPS millimetres


class UnplacedError(Exception):
    """A finding cannot be placed on a scan. The message says why its report is not used."""


class ReportReader(ContentReader):
    def read(self, source: AnnotatedSource) -> Annotations:
        parsed = source.parse(source.list_dicom(*SR_KINDS), read_report, version=2)
        reports = {key: report for key, report in parsed.items() if report}
        segs = place_drawings(source, parse_segs(source))[0] if reports else {}
        by_uid, scans = {own.reader: own for own in segs.values()}, ReferencedScans(source)
        readings, unused = {}, {}
        for key, report in reports.items():
            try:
                by_scan = _place_report(source, report, scans.find(report.provenance), by_uid)
            except UnplacedError as cause:
                unused[key] = str(cause)
            except RefusalError as refusal:
                raise RefusalError(f"{source.store.uri_for(key)}: {refusal}") from None
            else:
                # Two reports on the same segments are one reading.
                uids = sorted({uid for group in report.groups for uid, _ in group.segments})
                reader = " ".join(uids) or report.provenance.uid or key
                for scan, structures in by_scan.items():
                    readings[f"{key}\0{scan}"] = Reading(scan, reader, structures)
        found = outline_lesions(readings, {}, source.spec, "The measurement reports")
        unused |= {_get_key(name): cause for name, cause in found.unused.items()}
        return replace(found, files=sorted({*map(_get_key, found.files)}), unused=unused)


def _get_key(name: str) -> str:
    """Return the file of a reading. A report has one reading for each scan that it measures."""
    return name.partition("\0")[0]


def _place_report(
    source: AnnotatedSource, report: Report, scan: str | None, segs: Mapping[str, Reading]
) -> dict[str, list[Structure]]:
    if report.provenance.is_hilums and not source.spec.accept_predictions:
        raise UnplacedError(HILUMS_OWN)
    by_scan: dict[str, list[Structure]] = defaultdict(list)
    for group in _choose_groups(report.groups, segs):
        if group.segments:
            own_scan, structure = _find_segment(group, segs)
        elif group.graphics:
            own_scan, structure = _place_graphics(source, group, scan)
        else:
            continue
        # Viewers put their tool's name into the tracking identifier.
        tracked = group.tracking_name if is_lesion_name(group.tracking_name) else ""
        name, kind = structure.name or tracked, group.finding or structure.kind
        number = len(by_scan[own_scan]) + 1
        by_scan[own_scan].append(Structure(number, name, kind, structure.pieces))
    if not by_scan and report.is_clear and scan:
        return {scan: []}
    if not by_scan:
        raise UnplacedError("they do not say where their findings are")
    return by_scan


def _choose_groups(
    groups: list[MeasurementGroup], segs: Mapping[str, Reading]
) -> list[MeasurementGroup]:
    """Keep one group of a finding that is both outlined and drawn: the outline, if it is here."""
    by_finding = defaultdict(list)
    for number, group in enumerate(groups):
        by_finding[group.tracking_uid or str(number)].append(group)
    chosen = []
    for own in by_finding.values():
        drawn, outlined = (
            min(own, key=lambda g: bool(g.segments)),
            max(own, key=lambda g: bool(g.segments)),
        )
        if len(own) != 2 or drawn is outlined or not drawn.graphics:
            chosen += own
        elif outlined.segments[0][0] in segs:
            chosen.append(outlined)
        else:
            chosen.append(replace(drawn, diameter_mm=outlined.diameter_mm or drawn.diameter_mm))
    return chosen


def _find_segment(group: MeasurementGroup, segs: Mapping[str, Reading]) -> tuple[str, Structure]:
    uid, number = group.segments[0]
    for structure in segs[uid].structures if uid in segs else []:
        if structure.number == number:
            return segs[uid].scan, structure
    raise UnplacedError("they measure segments of SEG files that are absent or not used")


def _place_graphics(
    source: AnnotatedSource, group: MeasurementGroup, scan: str | None
) -> tuple[str, Structure]:
    shapes = []
    for graphic in group.graphics:
        points_mm = np.array(graphic.points)
        if graphic.instance:
            scan, points_mm = _place_on_slice(source, graphic)
        shapes.append((graphic.kind, points_mm))
    if scan is None:
        raise UnplacedError(NO_SCAN)
    step_mm = measure_slice_step(source.read_grid(scan))
    centre_mm, drawn_mm = _measure_shapes(shapes, step_mm)
    if not (diameter_mm := group.diameter_mm or drawn_mm or source.spec.point_diameter_mm):
        raise RefusalError(
            "it marks a point and gives no size. Say how large such findings are with "
            "data.pointDiameterMm."
        )
    return scan, Structure(0, pieces=[Piece(as_point(centre_mm), math.pi / 6 * diameter_mm**3)])


def _place_on_slice(source: AnnotatedSource, graphic: Graphic) -> tuple[str, Floats]:
    if (found := source.find_slice(graphic.instance)) is None:
        raise UnplacedError(NO_SCAN)
    scan, index = found
    grid = source.read_grid(scan)
    if len(source.scans[scan].files) < grid.size[2]:
        raise UnplacedError("they are drawn on frames of a multi-frame CT; export them as SEG")
    pixels = np.subtract(graphic.points, PIXEL_CENTRE)
    return scan, grid.to_world(np.column_stack([pixels, np.full(len(pixels), index)]))


def _measure_shapes(shapes: list[Shape], step_mm: float) -> tuple[Floats, float]:
    """Return the centre of a finding's graphics and the diameter that they show, or 0."""
    if areas := [area for shape in shapes if (area := _measure_area(*shape))]:
        whole = join_pieces(areas)
        if len(areas) == 1:
            return np.array(whole.centre), 2 * math.sqrt(whole.size / math.pi)
        return np.array(whole.centre), (6 * whole.size * step_mm / math.pi) ** (1 / 3)
    # An ellipsoid is given as the ends of its three axes.
    axes = [
        ends
        for kind, points_mm in shapes
        if kind in ("POLYLINE", "ELLIPSOID") and len(points_mm) > 1
        for ends in (points_mm.reshape(-1, 2, 3) if kind == "ELLIPSOID" else [points_mm[[0, -1]]])
    ]
    if not axes:
        return np.vstack([points_mm for _, points_mm in shapes]).mean(axis=0), 0
    lengths_mm = [math.dist(*ends) for ends in axes]
    return axes[int(np.argmax(lengths_mm))].mean(axis=0), float(np.mean(lengths_mm))


def _measure_area(kind: str, points_mm: Floats) -> Piece | None:
    if kind == "CIRCLE" and len(points_mm) == 2:
        centre_mm, area_mm2 = points_mm[0], math.pi * math.dist(*points_mm) ** 2
    elif kind == "ELLIPSE" and len(points_mm) == 4:
        centre_mm = points_mm.mean(axis=0)
        area_mm2 = math.pi / 4 * math.dist(*points_mm[:2]) * math.dist(*points_mm[2:])
    elif kind in ("POLYLINE", "POLYGON") and len(points_mm) > 3:
        plane = np.linalg.svd(points_mm - points_mm[0], full_matrices=False).Vh[:2]
        area_mm2, within_mm = measure_polygon((points_mm - points_mm[0]) @ plane.T)
        centre_mm = points_mm[0] + within_mm @ plane
    else:
        return None
    return Piece(as_point(centre_mm), area_mm2) if area_mm2 else None
