"""DICOM SEG and RTSTRUCT files, and finding the scan that a DICOM label file was drawn on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hilum.formats.annotations import AnnotatedSource, Annotations, ContentReader
from hilum.formats.annotations.lesions import Reading, outline_lesions
from hilum.imaging.io.dicom.headers import digest_uid
from hilum.imaging.io.dicom.label_files import RTSTRUCT_KINDS, SEG_KINDS, Provenance
from hilum.imaging.io.dicom.rtstruct import measure_rtstruct
from hilum.imaging.io.dicom.seg import Drawing, measure_seg
from hilum.imaging.structures import Piece, Structure
from hilum.imaging.voxel_grid import VoxelGrid

NO_SCAN = "the source lacks the scans that they were drawn on"
HILUMS_OWN = "Hilum wrote them, and data.acceptPredictions is not set"


class SegReader(ContentReader):
    def read(self, source: AnnotatedSource) -> Annotations:
        readings, unused = place_drawings(source, parse_segs(source))
        return outline_lesions(readings, unused, source.spec, "The SEG files")


class RtstructReader(ContentReader):
    def read(self, source: AnnotatedSource) -> Annotations:
        readings, unused = place_drawings(source, parse_rtstructs(source))
        return outline_lesions(readings, unused, source.spec, "The RTSTRUCT files")


class ReferencedScans:
    """Finds the scan that a label file refers to."""

    def __init__(self, source: AnnotatedSource) -> None:
        self._source = source
        self._by_frame = defaultdict(list)
        for scan, case in source.scans.items():
            if case.coverage:
                self._by_frame[case.coverage.frame, digest_uid(case.patient)].append(scan)

    def find(self, provenance: Provenance) -> str | None:
        scans = {scan for uid in provenance.series for scan in self._source.find_scans(uid)}
        if len(scans) != 1:
            slices = filter(None, map(self._source.find_slice, provenance.instances))
            scans = {scan for scan, _ in slices}
        # The phases of a breath share a frame of reference, so it decides only if nothing else can.
        if not provenance.series and not provenance.instances:
            keys = ((frame, provenance.patient) for frame in provenance.frames)
            scans = {scan for key in keys for scan in self._by_frame.get(key, [])}
        return scans.pop() if len(scans) == 1 else None


def parse_segs(source: AnnotatedSource) -> dict[str, Drawing]:
    return source.parse(source.list_dicom(*SEG_KINDS), measure_seg)


def parse_rtstructs(source: AnnotatedSource) -> dict[str, Drawing]:
    drawings = source.parse(source.list_dicom(*RTSTRUCT_KINDS), measure_rtstruct)
    # A planning system's template leaves an empty GTV, which does not say that a scan is clear.
    return {
        key: replace(own, structures=[one for one in own.structures if one.pieces])
        for key, own in drawings.items()
    }


def place_drawings(
    source: AnnotatedSource, drawings: Mapping[str, Drawing]
) -> tuple[dict[str, Reading], dict[str, str]]:
    """Return the readings of the source's scans by key, and why each other file is not used."""
    readings, unused, scans = {}, {}, ReferencedScans(source)
    for key, drawing in drawings.items():
        if drawing.provenance.is_hilums and not source.spec.accept_predictions:
            unused[key] = HILUMS_OWN
        elif (scan := scans.find(drawing.provenance)) is None:
            unused[key] = NO_SCAN
        else:
            step_mm = drawing.step_mm or measure_slice_step(source.read_grid(scan))
            if structures := [_scale(structure, step_mm) for structure in drawing.structures]:
                readings[key] = Reading(scan, drawing.provenance.uid or key, structures)
            else:
                unused[key] = "they have no closed contours"
    return readings, unused


def measure_slice_step(grid: VoxelGrid) -> float:
    """Return the distance between slices along their normal, which a gantry tilt shortens."""
    return grid.voxel_mm3 / float(np.linalg.norm(np.cross(*grid.steps_mm[:2])))


def _scale(structure: Structure, step_mm: float) -> Structure:
    pieces = [Piece(piece.centre, piece.size * step_mm) for piece in structure.pieces]
    return replace(structure, pieces=pieces)
