"""3D Slicer markups (.mrk.json): a point list of all marks, and an ROI around each finding."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from hilum.formats.annotations.corrections import (
    VISIBLE_MARKS,
    WrittenBox,
    label_mark,
    record_box,
    record_marks,
)
from hilum.formats.writers import OutputCase, Writer
from hilum.imaging.voxel_grid import as_point
from hilum.tasks.detection.findings.records import Finding
from hilum.tasks.detection.prediction import Nodules

SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.0.json#"
)


class MarkupsWriter(Writer):
    TASK = "detection"

    def write(self, folder: Path, case: OutputCase, prediction: Nodules) -> None:
        (folder / self.files(case)["markups"]).write_text(build_slicer_markups(case.id, prediction))

    def files(self, case: OutputCase) -> dict[str, str]:
        return {"markups": f"{case.name}.mrk.json"}


def build_slicer_markups(scan: str, found: Nodules) -> str:
    """List every mark, best first, and show the findings or, with no threshold, the first few."""
    findings, marks = found.reading.findings, found.marks
    shown = VISIBLE_MARKS if found.threshold is None else len(findings)
    points = [
        {
            "id": str(rank),
            "label": label_mark(rank, probability, diameter_mm),
            "description": label_mark(rank, probability, diameter_mm),  # outlasts a new name
            "position": [round(x, 3), round(y, 3), round(z, 3)],
            "positionStatus": "defined",
            "locked": False,
            "visibility": rank <= shown,
        }
        for rank, (x, y, z, diameter_mm, probability) in enumerate(marks.rows().tolist(), 1)
    ]
    markup: dict[str, Any] = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "controlPoints": points,
        "measurements": [record_marks(marks[:shown])],
    }
    if remarks := " ".join(found.reading.differences):
        markup["measurements"].append({"name": "Remarks", "enabled": False, "description": remarks})
    boxes = [_build_roi(scan, rank, finding) for rank, finding in enumerate(findings, 1)]
    return json.dumps({"@schema": SCHEMA, "markups": [markup, *boxes]}, indent=1)


def _build_roi(scan: str, rank: int, finding: Finding) -> dict[str, Any]:
    """Enclose the finding's outline, or else the detector's sphere."""
    centre_mm, size_mm = np.array(finding.centre_mm), np.full(3, finding.diameter_mm)
    if finding.shape:
        centre_mm, size_mm = (
            np.mean(finding.shape.box_mm, axis=0),
            np.ptp(finding.shape.box_mm, axis=0),
        )
    box = WrittenBox(scan, rank, as_point(centre_mm.round(3)), as_point(size_mm.round(3)))
    return {
        "type": "ROI",
        "name": f"{scan} finding {rank}",
        "coordinateSystem": "LPS",
        "locked": False,
        "roiType": "Box",
        "center": box.centre_mm,
        "orientation": np.eye(3).ravel().tolist(),
        "size": box.size_mm,
        "controlPoints": [{"id": "1", "position": box.centre_mm, "positionStatus": "defined"}],
        "measurements": [record_box(box)],
        "display": {"handlesInteractive": True, "scaleHandleVisibility": True, "fillOpacity": 0},
    }
