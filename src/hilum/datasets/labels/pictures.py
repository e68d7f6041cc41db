"""Pictures of each label on its scan, in which a wrong convention is seen at a glance."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
from PIL import ImageDraw

from hilum.datasets.coordinates import describe_nodules_outside
from hilum.datasets.discovery import fetch_case_files
from hilum.datasets.manifest import Case, ScanRecord
from hilum.datasets.redaction import redact_case_errors
from hilum.errors import RefusalError
from hilum.formats.findings import UNMEASURED_DIAMETER_MM
from hilum.imaging.io.reading import read_ct_volume
from hilum.imaging.planes import AXIAL, CORONAL, Plane, encode_jpeg
from hilum.imaging.resampling import compute_world_bounds
from hilum.imaging.volume import Volume
from hilum.settings import read_settings
from hilum.store import Store
from hilum.telemetry import log_progress

PIXELS = 176
NARROWEST_VIEW_MM = 60.0
MOST_PICTURES = {"nodule": 200, "rejected": 12, "excluded": 12}  # in one scan
COLOURS = {"nodule": "#3ddc84", "rejected": "#ff5c5c", "excluded": "#ffb300"}


@dataclass(frozen=True)
class PicturedLabel:
    role: str
    row: list[float]  # x, y, z and diameter
    slice: int
    views: list[str]  # data URIs of the whole slice, and of axial and coronal close-ups


@dataclass
class PicturedScan:
    id: str
    patient: str
    title: str
    refusal: str | None
    labels: list[PicturedLabel] = field(default_factory=list)
    without_picture: int = 0


def picture_labels(source: Store, cases: Sequence[Case]) -> list[PicturedScan]:
    """Picture the findings of one scan at a time. A scan that has none is not read."""
    scans = []
    for case in cases:
        scans.append(scan := PicturedScan(case.id, case.patient, case.title, case.refusal))
        findings = {"nodule": case.nodules, "rejected": case.rejected, "excluded": case.excluded}
        if any(findings.values()) and not case.refusal:
            try:
                volume = _read(source, case)
            except RefusalError as refusal:
                scan.refusal = str(refusal)
            else:
                image = volume.image
                bounds_mm = np.array(compute_world_bounds(image))
                record = ScanRecord(bounds_mm=bounds_mm.tolist(), spacing_mm=image.GetSpacing())
                scan.refusal = describe_nodules_outside(case.findings.nodules, record)
                scan.labels = [
                    _picture(volume, role, row)
                    for role, rows in findings.items()
                    for row in sorted(rows, key=_rank)[: MOST_PICTURES[role]]
                ]
        scan.without_picture = sum(map(len, findings.values())) - len(scan.labels)
        log_progress("picturing labels", len(scans), len(cases))
    return scans


def _picture(volume: Volume, role: str, row: list[float]) -> PicturedLabel:
    assert volume.slice_numbers, "the CT reader numbers them"
    number = volume.slice_numbers.find(np.array(row[:3]))
    return PicturedLabel(role, row, number, _render_views(volume.image, row, COLOURS[role]))


def _rank(row: list[float]) -> tuple[bool, float]:
    """Put measured findings first, from the largest to the smallest."""
    return row[3] == UNMEASURED_DIAMETER_MM, -row[3]


def _read(source: Store, case: Case) -> Volume:
    with (
        redact_case_errors(case.private_words),
        fetch_case_files(source, case, read_settings().scratch) as paths,
    ):
        return read_ct_volume(paths)


def _render_views(image: sitk.Image, row: list[float], colour: str) -> list[str]:
    centre_mm, diameter_mm = np.array(row[:3]), row[3]
    close_mm, uris = max(NARROWEST_VIEW_MM, 1.5 * diameter_mm), []
    close_ups = (Plane(axes, centre_mm, close_mm, PIXELS) for axes in (AXIAL, CORONAL))
    for plane in (Plane.whole_slice(image, centre_mm[2], PIXELS), *close_ups):
        picture, radius = plane.draw_ct(image), max(diameter_mm / 2 / plane.pixel_mm, 4)
        ImageDraw.Draw(picture).circle(plane.to_pixels(centre_mm), radius, outline=colour)
        uris.append(f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(picture)).decode()}")
    return uris
