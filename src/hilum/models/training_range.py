"""The range of scans that a model was trained on, and remarks on a scan that lies outside it."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import BaseModel

from hilum.datasets.manifest import ScanRecord
from hilum.scoring.wording import format_range

Span = tuple[float, float]

FEWEST_LUNGS_ML = 400
OUTLIERS = 0.01  # at each end, so that one odd scan in a large set does not widen the range
THICKER, COARSER = 1.1, 1.5  # as factors of the largest in training
OTHER_LUNGS = 2  # as a factor of the smallest or the largest


class TrainingRange(BaseModel):
    slice_mm: Span | None = None
    pixel_mm: Span | None = None
    lungs_ml: Span | None = None
    has_whole_lungs: bool = False  # in most scans

    @classmethod
    def from_records(cls, records: Iterable[ScanRecord]) -> Self | None:
        """Return the range of the accepted volumes. Pictures have none."""
        if not (own := [r for r in records if len(r.spacing_mm) == 3 and not r.refusal]):
            return None
        whole = sum((r.lungs_ml or 0) >= FEWEST_LUNGS_ML and not r.lungs_cut_off for r in own)
        return cls(
            slice_mm=_find_span([_measure_slices(record) for record in own]),
            pixel_mm=_find_span([_measure_pixels(record) for record in own]),
            lungs_ml=_find_span([r.lungs_ml for r in own if r.lungs_ml is not None]),
            has_whole_lungs=whole > len(own) / 2,
        )

    def describe_differences(self, record: ScanRecord) -> list[str]:
        """Return a sentence for each way in which a scan is unlike those of the training."""
        if len(record.spacing_mm) != 3:
            return []
        remarks = []
        for what, size_mm, span, factor in (
            (
                "slices are {:.3g} mm thick or apart",
                _measure_slices(record),
                self.slice_mm,
                THICKER,
            ),
            ("pixels are {:.3g} mm wide", _measure_pixels(record), self.pixel_mm, COARSER),
        ):
            if span and size_mm > factor * span[1]:
                remarks.append(
                    f"Its {what.format(size_mm)}, and the model was trained on "
                    f"{format_range(span, '.3g')} mm. Small findings may be missed."
                )
        if record.lungs_ml is not None:
            remarks += self._describe_lungs(record.lungs_ml, record.lungs_cut_off)
        return remarks

    def _describe_lungs(self, lungs_ml: float, cut_off: list[str]) -> list[str]:
        if self.has_whole_lungs and lungs_ml < FEWEST_LUNGS_ML:
            return ["It shows little or no lung, and the model is for chest CT."]
        remarks = []
        if self.has_whole_lungs and cut_off:
            remarks.append(f"Its lungs are cut off at the {' and the '.join(cut_off)}.")
        if self.lungs_ml:
            low_ml, high_ml = self.lungs_ml
            if not low_ml / OTHER_LUNGS <= lungs_ml <= high_ml * OTHER_LUNGS + FEWEST_LUNGS_ML:
                remarks.append(
                    f"It shows {lungs_ml / 1000:.1f} litres of lung, and the model was trained on "
                    f"{format_range((round(low_ml / 1000, 1), round(high_ml / 1000, 1)), '.3g')}. "
                    "It may be of another body part."
                )
        return remarks


def _measure_slices(record: ScanRecord) -> float:
    """Return the slices' thickness or distance, whichever is more, in whichever plane they lie."""
    return max(*record.spacing_mm, record.thickness_mm)


def _measure_pixels(record: ScanRecord) -> float:
    return sorted(record.spacing_mm)[1]


def _find_span(values: list[float]) -> Span | None:
    if not values:
        return None
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS], method="nearest").round(3).tolist()
    return low, high
