"""Breaking a score down by groups of scans, and finding the groups that score worse than the rest.

Every comparison of one breakdown gets an equal share of FALSE_ALARM_RATE (Bonferroni's correction).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from hilum.datasets.bands import NOT_GIVEN, sort_groups
from hilum.imaging.geometry import Floats
from hilum.scoring.bootstrap import (
    FEWEST_PATIENTS,
    RESAMPLES,
    Interval,
    confidence_interval,
    resample_patients,
)
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.metric import Metric
from hilum.scoring.permutation import find_weak_groups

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

    def score(name: str, scans: Sequence[str]) -> Group:
        scores = [_score(_tally_patients(measure, scans, patients)) for measure in measures]
        return Group(name, len({patients[scan] for scan in scans}), len(scans), scores)

    columns, tests = {}, []
    for column in dict.fromkeys(column for scan in patients for column in groups[scan]):
        members = defaultdict(list)
        for scan in sorted(patients):
            members[groups[scan].get(column, NOT_GIVEN)].append(scan)
        if len(members) < 2:
            continue
        columns[column] = [score(name, members[name]) for name in sort_groups(members)]
        for place, measure in enumerate(measures):
            scored = [group for group in columns[column] if group.scores[place].count]
            tallies = [_tally_patients(measure, members[group.name], patients) for group in scored]
            scores = [group.scores[place] for group in scored]
            _add_others(scores, tallies)
            tests.append((measure, scores, tallies))

    breakdown = Breakdown(measures, score("all", sorted(patients)), columns)
    level = FALSE_ALARM_RATE / max(breakdown.comparisons, 1)
    for test in tests:
        _mark_weak(*test, level)
    return breakdown


def _tally_patients(
    measure: Measure, scans: Sequence[str], patients: Mapping[str, str]
) -> dict[str, Floats]:
    """Return the sum and count of each patient who has something to count."""
    tallies: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for scan in scans:
        if measure.tallies[scan][1]:
            tallies[patients[scan]] += measure.tallies[scan]
    return tallies


def _score(by_patient: Mapping[str, Floats]) -> GroupScore:
    if not by_patient:
        return GroupScore(None, None, 0, 0)
    tallies, interval = np.array([*by_patient.values()]), None
    if len(tallies) >= FEWEST_PATIENTS:
        draws = islice(resample_patients(len(tallies)), RESAMPLES)
        sums, counts = np.array([times @ tallies for times in draws]).T
        interval = confidence_interval(sums / counts, len(tallies))
    total, count = tallies.sum(axis=0).tolist()
    return GroupScore(total / count, interval, round(count), len(tallies))


def _add_others(scores: list[GroupScore], tallies: list[dict[str, Floats]]) -> None:
    """Give a group the value of all the others, if both sides have enough patients."""
    totals = np.array([np.sum([*own.values()], axis=0) for own in tallies])
    for place, (score, own) in enumerate(zip(scores, tallies, strict=True)):
        others = {patient for other in tallies if other is not own for patient in other}
        if min(len(own), len(others)) >= FEWEST_PATIENTS:
            total, count = (totals.sum(axis=0) - totals[place]).tolist()
            score.others = total / count


def _mark_weak(
    measure: Measure, scores: list[GroupScore], tallies: list[dict[str, Floats]], level: float
) -> None:
    """Test the compared groups. A patient who is in two of them only makes the test stricter."""
    tested = np.array([score.others is not None for score in scores])
    if not tested.any():
        return
    rows = np.array([row for own in tallies for row in own.values()])
    rows[:, 0] *= -1 if measure.lower_is_better else 1
    numbers = np.repeat(np.arange(len(tallies)), [len(own) for own in tallies])
    for score, is_weak in zip(scores, find_weak_groups(rows, numbers, tested, level), strict=True):
        score.is_weak = bool(is_weak)
