"""Breaking a score down by groups of scans, and finding the groups that score worse than the rest.

Every comparison of one breakdown gets an equal share of FALSE_ALARM_RATE (Bonferroni's correction).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from hilum.datasets.bands import NOT_GIVEN, sort_groups
from hilum.imaging.geometry import Flags, Floats, Indices
from hilum.scoring.bootstrap import (
    FEWEST_PATIENTS,
    RESAMPLES,
    Interval,
    confidence_interval,
    resample_patients,
)
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.metric import Metric
from hilum.scoring.permutation import is_mean_lower

FALSE_ALARM_RATE = 0.05


class Measure(NamedTuple):
    """A mean over the scans, or over their slices or nodules, which `metric.unit` names."""

    metric: Metric
    tallies: Mapping[str, tuple[float, int]]  # each scan's sum and count
    lower_is_better: bool = False

    @classmethod
    def from_scores(cls, metric: Metric, scans: Mapping[str, ScoredScan]) -> Self:
        tallies = {scan: (sum(s.scores.values()), len(s.scores)) for scan, s in scans.items()}
        has_slices = any(count != 1 for _, count in tallies.values())
        return cls(metric._replace(unit="slices" if has_slices else "scans"), tallies)


@dataclass
class GroupScore:
    value: float | None  # None for a group with nothing to count, such as no nodule
    interval: Interval | None
    count: int  # of the measure's unit
    patients: int  # who have any
    others: float | None = None  # the value of all other scans, if the two are compared
    is_weak: bool = False


@dataclass(frozen=True)
class Group:
    name: str
    patients: int
    scans: int
    scores: list[GroupScore]  # one for each measure

    @property
    def is_compared(self) -> bool:
        return any(score.others is not None for score in self.scores)

    @property
    def is_weak(self) -> bool:
        return any(score.is_weak for score in self.scores)


class Weakness(NamedTuple):
    column: str
    group: Group
    metric: Metric
    score: GroupScore


@dataclass(frozen=True)
class Breakdown:
    measures: Sequence[Measure]
    whole: Group
    columns: dict[str, list[Group]]  # those that divide the scans

    @property
    def comparisons(self) -> int:
        return sum(one.score.others is not None for one in self._list_scores())

    @property
    def weaknesses(self) -> list[Weakness]:
        return [one for one in self._list_scores() if one.score.is_weak]

    @property
    def units(self) -> dict[str, int]:
        """What is counted besides scans, with the place of a measure that counts it."""
        units = {measure.metric.unit: place for place, measure in enumerate(self.measures)}
        return {unit: place for unit, place in units.items() if unit != "scans"}

    def _list_scores(self) -> Iterator[Weakness]:
        for column, groups in self.columns.items():
            for group in groups:
                for measure, score in zip(self.measures, group.scores, strict=True):
                    yield Weakness(column, group, measure.metric, score)


def break_down(
    measures: Sequence[Measure],
    patients: Mapping[str, str],
    groups: Mapping[str, Mapping[str, str]],
) -> Breakdown:
    """Score each group. Both mappings are by scan, and `groups` then by column."""

    scans = sorted(patients)
    owners = np.unique([patients[scan] for scan in scans], return_inverse=True)[1]
    tallies = [np.array([one.tallies[scan] for scan in scans], dtype=float) for one in measures]
    compared = []

    def score(name: str, are_members: Flags) -> Group:
        scores = []
        for measure, by_scan in zip(measures, tallies, strict=True):
            own, others = (
                _sum_by_patient(by_scan[side], owners[side]) for side in (are_members, ~are_members)
            )
            scores.append(_score(own))
            if min(len(own), len(others)) >= FEWEST_PATIENTS:
                scores[-1].others = float(np.divide(*others.sum(axis=0)))
                sign = [-1 if measure.lower_is_better else 1, 1]
                compared.append((scores[-1], own * sign, others * sign))
        return Group(name, len(np.unique(owners[are_members])), int(are_members.sum()), scores)

    columns = {}
    for column in dict.fromkeys(column for scan in patients for column in groups[scan]):
        names = [groups[scan].get(column, NOT_GIVEN) for scan in scans]
        if len(listed := sort_groups(names)) > 1:
            columns[column] = [score(name, np.array(names) == name) for name in listed]

    # A patient with scans on both sides only makes the test stricter.
    for tested, own, others in compared:
        tested.is_weak = is_mean_lower(own, others, FALSE_ALARM_RATE / len(compared))
    return Breakdown(measures, score("all", np.ones(len(scans), dtype=bool)), columns)


def _sum_by_patient(tallies: Floats, owners: Indices) -> Floats:
    """Return the sum and count of each patient who has something to count."""
    sums = np.column_stack([np.bincount(owners, part) for part in tallies.T])
    return np.asarray(sums[sums[:, 1] > 0])


def _score(tallies: Floats) -> GroupScore:
    if not len(tallies):
        return GroupScore(None, None, 0, 0)
    interval = None
    if len(tallies) >= FEWEST_PATIENTS:
        draws = islice(resample_patients(len(tallies)), RESAMPLES)
        sums, counts = np.array([times @ tallies for times in draws]).T
        interval = confidence_interval(sums / counts, len(tallies))
    total, count = tallies.sum(axis=0).tolist()
    return GroupScore(total / count, interval, round(count), len(tallies))
