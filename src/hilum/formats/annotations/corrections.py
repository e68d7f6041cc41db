"""Telling what a reader changed in the markups that Hilum wrote."""

import json
import math
import re
from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from hilum.formats.annotations.documents import parse_json, validate
from hilum.formats.annotations.markups import ControlPoint, Markup
from hilum.imaging.geometry import Marks
from hilum.imaging.voxel_grid import Point

VISIBLE_MARKS = 10  # where the model has no threshold
# Slicer drops keys that it does not know, but saves a measurement again. So this one keeps the
# marks that were shown, even when the reader deletes them all.
RECORD, BOX_RECORD = "Hilum's marks", "Hilum's box"
MARK_LABEL = re.compile(r"(?P<rank>\d+): [01]\.\d\d, \d+\.\d mm")
LEAST_MOVE_MM = 0.05

Row = tuple[float, float, float, float]  # x, y, z and diameter


@dataclass(frozen=True)
class Review:
    """A reader's verdicts. Each is given with its mark's rank, which a new point lacks."""

    accepted: list[tuple[int | None, ControlPoint]]
    rejected: list[tuple[int | None, Row]]
    hidden: list[tuple[int | None, Row]]  # shown by Hilum, and neither deleted nor left in view
    is_changed: bool  # or locked. Otherwise nobody is known to have looked


class WrittenBox(NamedTuple):
    """An ROI as Hilum wrote it. It names its scan, as Slicer saves it to a file of its own."""

    scan: str
    rank: int
    centre_mm: Point
    size_mm: Point

    def is_changed_in(self, markup: Markup) -> bool:
        resized_mm = math.dist(markup.size or self.size_mm, self.size_mm)
        return max(self._measure_move(markup), resized_mm) > LEAST_MOVE_MM

    def is_abandoned_in(self, markup: Markup) -> bool:
        """Tell whether it was moved to another lesion, and so was on none."""
        return self._measure_move(markup) > max(self.size_mm)

    def _measure_move(self, markup: Markup) -> float:
        return math.dist(markup.to_lps(markup.center), self.centre_mm) if markup.center else 0


def label_mark(rank: int, probability: float, diameter_mm: float) -> str:
    return f"{rank}: {probability:.2f}, {diameter_mm:.1f} mm"


def record_marks(shown: Marks) -> dict[str, object]:
    """Return the measurement that keeps the visible marks' places and sizes."""
    return _build_record(RECORD, shown.rows()[:, :4].round(3).tolist())


def record_box(box: WrittenBox) -> dict[str, object]:
    return _build_record(BOX_RECORD, box)


def read_box_record(markup: Markup) -> WrittenBox | None:
    texts = (one.description for one in markup.measurements if one.name == BOX_RECORD)
    return next((validate(parse_json(text), WrittenBox) for text in texts), None)


def is_hilums(markup: Markup) -> bool:
    """Tell whether a point list began as Hilum's output. An older one has no record."""
    return _read_record(markup) is not None or any(map(_find_rank, markup.control_points))


def find_review(markup: Markup, boxes: Set[int]) -> Review:
    """Return the verdicts in a point list. `boxes` are the ranks of the ROIs beside it, if any."""
    record = _read_record(markup)
    shown = dict(enumerate(record or [], 1))
    rejected: list[tuple[int | None, Row]] = []
    hidden: list[tuple[int | None, Row]] = []
    accepted, ranks = [], set()
    is_changed = markup.locked
    for point in markup.placed_points:
        rank = _find_rank(point)
        row = shown.get(rank or 0)
        if row and boxes and rank not in boxes:
            continue
        ranks.add(rank)
        moved_mm = math.dist(markup.to_lps(point.position), row[:3]) if row else 0
        is_changed |= moved_mm > LEAST_MOVE_MM or not MARK_LABEL.fullmatch(point.label)
        if row and moved_mm > row[3]:  # to another lesion, so it was on none
            rejected.append((None, row))
        if point.visibility or rank is None:
            accepted.append((rank, point))
        elif row:
            hidden.append((rank, row))
    # Deleting a mark that was never in view says nothing about those that were.
    last_shown = len(shown)
    if record is None:
        last_shown = min(max(filter(None, ranks), default=0), VISIBLE_MARKS)
    deleted = set(range(1, last_shown + 1)) - ranks
    rejected += [(rank, row) for rank, row in shown.items() if rank in deleted]
    return Review(accepted, rejected, hidden, is_changed or bool(deleted))


def _build_record(name: str, content: object) -> dict[str, object]:
    return {"name": name, "enabled": False, "description": json.dumps(content)}


def _read_record(markup: Markup) -> list[Row] | None:
    for measurement in markup.measurements:
        if measurement.name == RECORD:
            return validate(parse_json(measurement.description), list[Row])
    return None


def _find_rank(point: ControlPoint) -> int | None:
    """Return the rank of one of Hilum's marks, even if it was renamed. A new point has none."""
    found = MARK_LABEL.match(point.description) or MARK_LABEL.match(point.label)
    return int(found["rank"]) if found else None
