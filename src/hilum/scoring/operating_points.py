"""Choosing a detector's threshold on some scans, and what a threshold does on others."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Self

import numpy as np
from pydantic import BaseModel

from hilum.errors import RefusalError
from hilum.scoring.bootstrap import RESAMPLES, Interval, confidence_interval, resample_patients
from hilum.scoring.matching import MISSED, ScanOutcome

RATES = 2 ** np.arange(-6, 4.25, 0.25)  # of false positives per scan: 1/64 to 16
PROBABILITY_BINS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)


class Thresholds(BaseModel):
    """The threshold for each rate of false positives per scan that the scans could show."""

    scans: int
    rates: list[float]
    scores: list[float]

    @classmethod
    def fit(cls, outcomes: Sequence[ScanOutcome]) -> Self:
        """Put the threshold for k false positives on the k-th best one.

        On as many new scans, k false positives are then expected to reach it.
        """
        false = np.concatenate([scan.false_positives.probabilities for scan in outcomes])
        ranked, least = np.append(np.sort(false)[::-1], 0), 1 / len(outcomes)
        rates = np.append(least, RATES[least < RATES])
        scores = np.interp(rates * len(outcomes), np.arange(len(ranked)) + 1, ranked)
        return cls(scans=len(outcomes), rates=rates.tolist(), scores=scores.tolist())

    def find(self, rate: float) -> float:
        """Return the threshold for `rate` false positives per scan."""
        if not self.rates[0] <= rate <= self.rates[-1]:
            raise RefusalError(
                f"The model's {self.scans} validation scans give thresholds for "
                f"{self.rates[0]:.3g} to {self.rates[-1]:g} false positives per scan, not {rate:g}."
            )
        return float(np.interp(np.log(rate), np.log(self.rates), self.scores))


class ProbabilityBin(BaseModel):
    low: float
    high: float
    marks: int
    mean_probability: float
    share_of_hits: float


class OperatingScore(BaseModel):
    """What a user would see at a threshold."""

    thresholds: list[float]  # one for each fold
    found: int
    sensitivity: float
    sensitivity_ci: Interval | None
    false_positives_per_scan: float
    false_positives_per_scan_ci: Interval | None
    most_false_positives: int  # in one scan
    calibration: list[ProbabilityBin]


def score_at_thresholds(
    outcomes: Sequence[ScanOutcome], thresholds: Sequence[float], patients: Sequence[str]
) -> OperatingScore:
    """Count the hits and false positives that reach each scan's own threshold."""
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients))}
    hits, others = np.transpose([*map(count_at_threshold, outcomes, thresholds)])
    counts = np.column_stack([hits, [len(s.nodules) for s in outcomes], others, np.ones_like(hits)])
    by_patient = np.zeros((len(numbers), 4))
    np.add.at(by_patient, [numbers[patient] for patient in patients], counts)
    draws = np.array([*islice(resample_patients(len(numbers)), RESAMPLES)]) @ by_patient
    with_nodules = draws[draws[:, 1] > 0]
    found, nodules, false, scans = counts.sum(axis=0)
    return OperatingScore(
        thresholds=list(dict.fromkeys(thresholds)),
        found=found,
        sensitivity=found / nodules,
        sensitivity_ci=confidence_interval(
            with_nodules[:, 0] / with_nodules[:, 1], int((by_patient[:, 1] > 0).sum())
        ),
        false_positives_per_scan=false / scans,
        false_positives_per_scan_ci=confidence_interval(draws[:, 2] / draws[:, 3], len(numbers)),
        most_false_positives=counts[:, 2].max(),
        calibration=_bin_probabilities(outcomes),
    )


def count_at_threshold(outcome: ScanOutcome, threshold: float) -> tuple[int, int]:
    """Return the number of nodules, and of false positives, that reach a threshold."""
    false = outcome.false_positives.probabilities
    return int((outcome.nodule_scores >= threshold).sum()), int((false >= threshold).sum())


def _bin_probabilities(outcomes: Sequence[ScanOutcome]) -> list[ProbabilityBin]:
    hits = np.concatenate([scan.nodule_scores[scan.nodule_scores > MISSED] for scan in outcomes])
    scores = np.concatenate([hits, *(scan.false_positives.probabilities for scan in outcomes)])
    is_hit, places = np.arange(len(scores)) < len(hits), np.digitize(scores, PROBABILITY_BINS[1:-1])
    return [
        ProbabilityBin(
            low=low,
            high=high,
            marks=own.sum(),
            mean_probability=scores[own].mean(),
            share_of_hits=is_hit[own].mean(),
        )
        for place, (low, high) in enumerate(pairwise(PROBABILITY_BINS))
        if (own := places == place).any()
    ]
