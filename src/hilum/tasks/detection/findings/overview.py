"""The files about all scans of a folder: findings.csv, summary.csv and index.html."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hilum.formats.findings import MARK_COLUMNS, format_mark
from hilum.formats.tables import write_table
from hilum.models.card import NO_THRESHOLD
from hilum.report.templating import render_page
from hilum.tasks.detection.findings.pictures import SCALE_MM, VIEWS, name_picture
from hilum.tasks.detection.findings.records import Finding, Reading

FINDINGS, SUMMARY, PAGE = FILES = "findings.csv", "summary.csv", "index.html"
MEASURES = ["slice", "side", "volume_mm3", "long_axis_mm", "short_axis_mm", "mean_hu"]
LONGEST_NAME = 236  # with its ending, within the 255 bytes that file systems allow
TEMPLATE = Path(__file__).parents[1] / "templates" / "findings.html"


class Entry(Reading):
    """A scan, from the fields that `hilum predict --json` gives for it."""

    id: str
    title: str
    patient: str = ""
    reason: str | None = None  # why it was not searched
    notes: list[str] = []

    @property
    def verdict(self) -> str:
        return "not searched" if self.reason else super().verdict

    @property
    def remarks(self) -> list[str]:
        return [f"It was not searched, as {self.reason}."] if self.reason else self.notes

    @property
    def urgency(self) -> tuple[float, bool]:
        """What sorts the worst first: a large, likely finding, and then any doubt."""
        sizes = (f.probability * (f.long_axis_mm or f.diameter_mm) for f in self.findings)
        return max(sizes, default=0), self.verdict != "no findings"

    def locate_picture(self, number: int, view: str) -> str:
        return quote(name_picture(name_files(self.id), number, view))


def name_files(scan: str) -> str:
    """Return what a scan's files are named after."""
    name = quote(scan, safe=" ")
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 17]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def build_overview(digest: str, scans: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Return the text of each file. Where no scan had a threshold, there is no findings.csv."""
    entries = [Entry(**{key: v for key, v in scan.items() if v is not None}) for scan in scans]
    files = {PAGE: _render(digest, entries), SUMMARY: _summarise(entries)}
    if any(entry.threshold is not None for entry in entries):
        rows = (_list_cells(entry, finding) for entry in entries for finding in entry.findings)
        files[FINDINGS] = write_table([*MARK_COLUMNS, "patient", *MEASURES, "remarks"], rows)
    return files


def _list_cells(entry: Entry, finding: Finding) -> list[object]:
    mark = format_mark(entry.id, [*finding.centre_mm, finding.diameter_mm, finding.probability])
    remarks = " ".join(filter(None, [finding.remark, *entry.differences]))
    return [*mark, entry.patient, *(getattr(finding, name) for name in MEASURES), remarks]


def _summarise(entries: list[Entry]) -> str:
    return write_table(
        ["seriesuid", "patient", "study_date", "series", "result", "threshold", "remarks"],
        (
            [e.id, e.patient, e.study_date, e.series, e.verdict, e.threshold, " ".join(e.remarks)]
            for e in entries
        ),
    )


def _render(digest: str, entries: list[Entry]) -> str:
    by_patient = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.urgency, reverse=True):
        if not entry.reason:
            by_patient[entry.patient or entry.id].append(entry)
    return render_page(
        TEMPLATE,
        digest=digest,
        scans=len(entries),
        counts=Counter("with findings" if e.findings else e.verdict for e in entries),
        thresholds=sorted({e.threshold for e in entries if e.threshold is not None}),
        refused=[entry for entry in entries if entry.reason],
        patients=by_patient,
        views=VIEWS,
        scale_mm=SCALE_MM,
        no_threshold=NO_THRESHOLD,
    )
