"""The paired bootstrap: B's score minus A's on the same cases, with a confidence interval.

Each resample draws patients once and scores both models on them, so that what makes a patient
hard for both cancels out.
"""

from collections.abc import Callable, Mapping
from itertools import islice
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, computed_field

from hilum.errors import pluralise
from hilum.imaging.geometry import Floats, Indices
from hilum.scoring.bootstrap import (
    FEWEST_PATIENTS,
    Interval,
    confidence_interval,
    explain_missing_interval,
    resample_patients,
)
from hilum.scoring.froc import OPERATING_POINTS, POINT_NAMES, Froc
from hilum.scoring.matching import ScanOutcome
from hilum.scoring.metric import CPM, Metric
from hilum.scoring.wording import format_interval

RESAMPLES = 2000
FEWEST_DIFFERING = 6  # five that all favour one side are as likely as 1 in 16 by chance

Verdict = Literal["better", "worse", "unclear", "too_few"]  # of B


class Difference(BaseModel):
    a: float
    b: float
    difference: float
    interval: Interval | None  # 95%; None if the groups are too few, or all differ alike
    differing: int  # groups on which the models score differently
    verdict: Verdict


class Comparison(Difference):
    metric: Metric = Field(exclude=True)
    cases: int
    resampled: Literal["patients", "scans"]
    groups: int  # patients or scans; for the CPM, only those with nodules
    sensitivity: dict[str, Difference] = {}  # for the CPM: by false positives a scan

    @computed_field  # type: ignore[prop-decorator]
    @property
    def measure(self) -> str:
        return self.metric.key

    def in_words(self, a: str = "A", b: str = "B") -> str:
        """Describe the verdict and its figures in a sentence or two."""
        who = self.metric.counted.format(self.resampled)
        groups = self.metric.counted.format(pluralise(self.groups, self.resampled[:-1]))
        scores = f"{self.metric.title} {self.b:.3f} against {self.a:.3f}"
        if self.verdict == "too_few":
            return (
                f"Too few to tell {b} from {a}: {scores}, on {groups}. "
                f"An interval needs at least {FEWEST_PATIENTS}."
            )
        ends = format_interval(self.interval, sign="+")
        spread = f"95% interval {ends}" if self.interval else "no interval"
        figures = f"{scores}, {self.difference:+.3f} ({spread}), on {groups}."
        if missing := explain_missing_interval(self.interval, self.groups, who):
            figures += f" {missing}"
        if self.verdict != "unclear":
            return f"{b} is {self.verdict} than {a}, by more than noise: {figures}"
        if self.interval and not self.interval[0] <= 0 <= self.interval[1]:
            figures += f" They differ on only {self.differing} of them."
        return f"{b} cannot be told from {a}, as the difference may be noise: {figures}"


def compare_means(
    metric: Metric,
    a: Mapping[str, float],
    b: Mapping[str, float],
    patients: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare two models' mean scores: each case's Dice, or 1 if it is right and 0 if wrong."""
    cases, owners = _pair_cases(a, b, patients)
    sums = np.array([np.bincount(owners, [scores[case] for case in cases]) for scores in (a, b)])
    sizes = np.bincount(owners)

    def means(weights: Floats) -> Floats:
        return np.asarray(sums @ weights / (sizes @ weights))[:, None]

    differing = (~np.isclose(*sums)).sum(keepdims=True)
    (mean,) = _bootstrap_differences(means, np.ones(len(sizes)), differing)
    return Comparison(
        **dict(mean),
        metric=metric,
        cases=len(cases),
        resampled=_name_resampling_unit(cases, patients),
        groups=len(sizes),
    )


def compare_detections(
    a: Mapping[str, ScanOutcome],
    b: Mapping[str, ScanOutcome],
    patients: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare two detectors' CPM. Both are matched to the same findings, with some nodule."""
    scans, owners = _pair_cases(a, b, patients)
    curves = [Froc([outcomes[scan] for scan in scans]) for outcomes in (a, b)]
    nodule_owners = np.repeat(owners, [len(a[scan].nodules) for scan in scans])
    nodules = np.bincount(nodule_owners, minlength=owners.max() + 1).astype(np.float64)
    if not nodules.any():
        raise ValueError("scans without nodules have no sensitivity")

    def figures(weights: Floats) -> Floats:
        rates = np.array([one.sensitivity(OPERATING_POINTS, weights[owners]) for one in curves])
        return np.asarray(np.c_[rates.mean(axis=1), rates])

    gains = np.zeros((len(nodules), len(OPERATING_POINTS)))
    np.add.at(gains, nodule_owners, _mark_detected(curves[1]) - _mark_detected(curves[0]))
    differing = np.count_nonzero(np.c_[gains.sum(axis=1), gains], axis=0)
    cpm, *points = _bootstrap_differences(figures, nodules, differing)
    return Comparison(
        **dict(cpm),
        metric=CPM,
        cases=len(scans),
        resampled=_name_resampling_unit(scans, patients),
        groups=int(np.count_nonzero(nodules)),
        sensitivity=dict(zip(POINT_NAMES, points, strict=True)),
    )


def _pair_cases(
    a: Mapping[str, object], b: Mapping[str, object], patients: Mapping[str, str] | None
) -> tuple[list[str], Indices]:
    """Return the cases, and the number of each one's group."""
    if not a or a.keys() != b.keys():
        raise ValueError("both sides must have the same cases, and at least one")
    cases = sorted(a)
    groups = [patients[case] for case in cases] if patients else cases
    return cases, np.unique(groups, return_inverse=True)[1]


def _name_resampling_unit(
    cases: list[str], patients: Mapping[str, str] | None
) -> Literal["patients", "scans"]:
    """Say what is resampled. A scan whose patient is unknown counts as its own patient."""
    return "patients" if patients and any(patients[c] != c for c in cases) else "scans"


def _mark_detected(curve: Froc) -> Floats:
    """Return (nodules, operating points), with 1 where the nodule is detected."""
    thresholds = [curve.threshold(rate) for rate in OPERATING_POINTS]
    lowest = np.array([np.inf if one is None else one for one in thresholds])
    return (curve.nodule_scores[:, None] >= lowest).astype(np.float64)


def _bootstrap_differences(
    figures: Callable[[Floats], Floats], evidence: Floats, differing: Indices
) -> list[Difference]:
    """Bootstrap B minus A. `figures` maps a weight for each group to a row for A and one for B.

    A resample counts if it has a group with `evidence`: without nodules there is no sensitivity.
    """
    count, informative = len(evidence), int(np.count_nonzero(evidence))
    a, b = figures(np.ones(count))
    intervals: list[Interval | None] = [None] * len(a)
    if informative >= FEWEST_PATIENTS:
        draws = islice(resample_patients(count), RESAMPLES)
        resampled = np.array([figures(times) for times in draws if times @ evidence])
        gains = resampled[:, 1] - resampled[:, 0]
        intervals = [
            _drop_rounding_error(
                confidence_interval(gain, informative, _compute_tail_fraction(informative))
            )
            for gain in gains.T
        ]
    return [
        Difference(
            a=one,
            b=other,
            difference=other - one,
            interval=ends,
            differing=groups,
            verdict=_decide_verdict(other - one, ends, informative, groups),
        )
        for one, other, ends, groups in zip(a, b, intervals, differing.tolist(), strict=True)
    ]


def _drop_rounding_error(ends: Interval | None) -> Interval | None:
    """Drop the rounding error, which could pass for a difference."""
    if ends is None:
        return None
    return (float(np.round(ends[0], 12)), float(np.round(ends[1], 12)))


def _compute_tail_fraction(groups: int) -> float:
    """Return the fraction of resamples to cut off at each end: 2.5% for many groups, or less.

    Plain percentiles are too narrow in a small sample. These are as wide as Student's interval,
    whose quantile is taken from its series in the degrees of freedom.
    """
    normal, freedom = NormalDist(), groups - 1
    z = normal.inv_cdf(0.975)
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return normal.cdf(-t * (groups / freedom) ** 0.5)


def _decide_verdict(
    difference: float, ends: Interval | None, groups: int, differing: int
) -> Verdict:
    if groups < FEWEST_PATIENTS:
        return "too_few"
    # Enough groups have no interval only if the resamples agree on the difference.
    low, high = ends or (round(difference, 12),) * 2
    if low <= 0 <= high or differing < FEWEST_DIFFERING:
        return "unclear"
    return "better" if low > 0 else "worse"
