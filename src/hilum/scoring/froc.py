"""The free-response ROC (FROC) curve, and the CPM: its mean sensitivity at seven points."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from pydantic import BaseModel

from hilum.imaging.geometry import Floats
from hilum.scoring.bootstrap import (
    RESAMPLES,
    Interval,
    confidence_interval,
    explain_missing_interval,
    resample_patients,
)
from hilum.scoring.matching import MISSED, ScanOutcome

OPERATING_POINTS = np.array([0.125, 0.25, 0.5, 1, 2, 4, 8])
POINT_NAMES = [f"{rate:g}" for rate in OPERATING_POINTS]
SIZE_CLASSES_MM = {
    "under 6 mm": (0, 6),
    "6 to 10 mm": (6, 10),
    "10 to 20 mm": (10, 20),
    "20 mm and over": (20, np.inf),
}


class Froc:
    """The FROC curve of some scans. Marks are sorted once, so that each resample is one pass."""

    def __init__(self, outcomes: Sequence[ScanOutcome], patients: Sequence[str] = ()) -> None:
        """Take each scan's outcome and patient. Without `patients`, each scan is one."""
        scans = np.arange(len(outcomes))
        self.nodule_scores = np.concatenate([scan.nodule_scores for scan in outcomes])
        self.nodule_diameters_mm = np.concatenate([scan.nodules.diameters_mm for scan in outcomes])
        self._scan_count = len(outcomes)
        self._nodule_scans = np.repeat(scans, [len(scan.nodules) for scan in outcomes])
        self._false_scans = np.repeat(scans, [len(scan.false_positives) for scan in outcomes])
        # Numbered in the scans' order, so that what patients are called changes no interval.
        numbers = {patient: n for n, patient in enumerate(dict.fromkeys(patients))}
        self._scan_patients = np.array([numbers[p] for p in patients]) if patients else scans
        self.patients = int(self._scan_patients.max()) + 1
        self.patients_with_nodules = len(np.unique(self._scan_patients[self._nodule_scans]))

        false_scores = np.concatenate([scan.false_positives.probabilities for scan in outcomes])
        found_scores = self.nodule_scores[self.nodule_scores > MISSED]
        # The curve starts at an infinite threshold, which no mark reaches.
        self._thresholds = np.unique(np.r_[np.inf, found_scores, false_scores])[::-1]
        nodule_ranks = np.searchsorted(-self._thresholds, -self.nodule_scores)
        self._false_ranks = np.searchsorted(-self._thresholds, -false_scores)
        # It is flat but for the step up to each nodule, so only the ends of those are computed.
        ends = np.r_[0, nodule_ranks - 1, nodule_ranks, len(self._thresholds) - 1]
        self._corners = np.unique(ends[ends < len(self._thresholds)])
        self._nodule_corners = np.searchsorted(self._corners, nodule_ranks)
        self._false_corners = np.searchsorted(self._corners, self._false_ranks)

    def sensitivity(self, rates: Floats, scan_weights: Floats | None = None) -> Floats:
        """Return the sensitivity at `rates` false positives per scan, linearly interpolated."""
        weights = np.ones(self._scan_count) if scan_weights is None else scan_weights
        return np.interp(rates, *self._curve(weights, weights[self._nodule_scans]))

    def sensitivity_of_size(self, low_mm: float, high_mm: float) -> tuple[int, Floats]:
        """Return the number of nodules of this size, and their sensitivity at each point."""
        chosen = (self.nodule_diameters_mm >= low_mm) & (self.nodule_diameters_mm < high_mm)
        curve = self._curve(np.ones(self._scan_count), chosen.astype(np.float64))
        return int(chosen.sum()), np.interp(OPERATING_POINTS, *curve)

    def cpm(self) -> float:
        return float(self.sensitivity(OPERATING_POINTS).mean())

    def credit_nodules(self) -> Floats:
        """Return the share of the points at which each nodule is found. Its mean is the CPM."""
        rates, _ = self._curve(np.ones(self._scan_count), np.ones(len(self.nodule_scores)))
        reached = np.interp(OPERATING_POINTS, rates, np.arange(len(rates)))
        return np.asarray((reached + 1 - self._nodule_corners[:, None]).clip(0, 1).mean(axis=1))

    def threshold(self, rate: float) -> float | None:
        """Return the lowest score to keep for at most `rate` false positives per scan, if any."""
        false = np.bincount(self._false_ranks, minlength=len(self._thresholds))
        last = np.searchsorted(false.cumsum() / self._scan_count, rate, side="right") - 1
        return float(self._thresholds[last]) if last else None

    def resampled(self, rates: Floats, resamples: int = RESAMPLES) -> Floats:
        """Return the sensitivities of resampled patients, with the shape (resamples, rates)."""
        scan_weights = (times[self._scan_patients] for times in resample_patients(self.patients))
        # Without nodules there is no sensitivity.
        usable = (weights for weights in scan_weights if weights[self._nodule_scans].any())
        return np.array([self.sensitivity(rates, weights) for weights in islice(usable, resamples)])

    def _curve(self, scan_weights: Floats, nodule_weights: Floats) -> tuple[Floats, Floats]:
        points = len(self._corners)
        false = np.bincount(self._false_corners, scan_weights[self._false_scans], points)
        detected = np.bincount(self._nodule_corners, nodule_weights, points)[:points]
        return false.cumsum() / scan_weights.sum(), detected.cumsum() / max(nodule_weights.sum(), 1)


class SizeClass(BaseModel):
    nodules: int
    cpm: float
    sensitivity: dict[str, float]


class FrocScore(BaseModel):
    cpm: float
    cpm_ci: Interval | None
    no_interval_reason: str | None
    sensitivity: dict[str, float]
    sensitivity_ci: dict[str, Interval | None]
    thresholds: dict[str, float | None]
    by_size: dict[str, SizeClass]
    scans: int
    patients: int
    nodules: int
    true_positives: int
    false_positives: int
    false_negatives: int
    ignored_on_excluded: int
    ignored_repeats: int


def score_outcomes(
    outcomes: Sequence[ScanOutcome], resamples: int = RESAMPLES, patients: Sequence[str] = ()
) -> FrocScore:
    """Compute every figure of one FROC analysis. The scans must hold at least one nodule."""
    froc = Froc(outcomes, patients)
    if not len(froc.nodule_scores):
        raise ValueError("scans without nodules have no sensitivity")
    draws, with_nodules = froc.resampled(OPERATING_POINTS, resamples), froc.patients_with_nodules
    cpm_ci = confidence_interval(draws.mean(axis=1), with_nodules)
    point_intervals = [confidence_interval(point, with_nodules) for point in draws.T]
    sizes = {name: froc.sensitivity_of_size(*span) for name, span in SIZE_CLASSES_MM.items()}
    return FrocScore(
        cpm=froc.cpm(),
        cpm_ci=cpm_ci,
        no_interval_reason=explain_missing_interval(cpm_ci, with_nodules, "patients with nodules"),
        sensitivity=_by_point(froc.sensitivity(OPERATING_POINTS)),
        sensitivity_ci=dict(zip(POINT_NAMES, point_intervals, strict=True)),
        thresholds={name: froc.threshold(float(name)) for name in POINT_NAMES},
        by_size={
            name: SizeClass(nodules=count, cpm=values.mean(), sensitivity=_by_point(values))
            for name, (count, values) in sizes.items()
            if count
        },
        scans=len(outcomes),
        patients=froc.patients,
        nodules=len(froc.nodule_scores),
        true_positives=int((froc.nodule_scores > MISSED).sum()),
        false_positives=sum(len(scan.false_positives) for scan in outcomes),
        false_negatives=int((froc.nodule_scores == MISSED).sum()),
        ignored_on_excluded=sum(scan.ignored_on_excluded for scan in outcomes),
        ignored_repeats=sum(scan.ignored_repeats for scan in outcomes),
    )


def _by_point(values: Floats) -> dict[str, float]:
    return dict(zip(POINT_NAMES, values.tolist(), strict=True))
