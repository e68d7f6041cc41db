"""The files that a detection model's marks are written to. None of it needs torch."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from hilum.datasets.findings import write_marks
from hilum.imaging.geometry import Marks
from hilum.report.markups import slicer_markups
from hilum.steps.answers import Answer
from hilum.steps.applying import Applying

DETECTIONS_FILE = "detections.csv"


def write_answers(context: Applying, answers: Mapping[str, Answer]) -> None:
    found = {scan: Marks.from_rows(answer.marks) for scan, answer in answers.items()}
    for scan, marks in found.items():
        write_markups(context.output, scan, marks)
    write_detections(context.output, found)


def write_markups(out: Path, scan: str, marks: Marks) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    file = out / f"{quote(scan, safe=' ')}.mrk.json"
    file.write_text(slicer_markups(marks))
    return file


def write_detections(out: Path, found: Mapping[str, Marks]) -> Path:
    (out / DETECTIONS_FILE).write_text(write_marks(found), encoding="utf-8")
    return out / DETECTIONS_FILE
