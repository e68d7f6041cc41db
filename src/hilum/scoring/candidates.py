"""The second stage judged as a classifier of the proposals that it is given."""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from hilum.imaging.geometry import Findings, Marks

DECISION_THRESHOLD = 0.5


class CandidateScore(BaseModel):
    """A share is None where it has no denominator."""

    positives: int
    negatives: int
    accuracy: float | None
    sensitivity: float | None
    specificity: float | None


def score_candidates(scans: Iterable[tuple[Marks, Findings]]) -> CandidateScore:
    """A candidate in a nodule is positive; one in no nodule or excluded finding is negative."""
    on_positives: list[bool] = []
    on_negatives: list[bool] = []
    for candidates, findings in scans:
        positive = findings.nodules.hold(candidates.centres_mm).any(axis=1)
        negative = ~positive & ~findings.excluded.hold(candidates.centres_mm).any(axis=1)
        called = candidates.probabilities >= DECISION_THRESHOLD
        on_positives.extend(called[positive])
        on_negatives.extend(~called[negative])
    return CandidateScore(
        positives=len(on_positives),
        negatives=len(on_negatives),
        accuracy=_share(on_positives + on_negatives),
        sensitivity=_share(on_positives),
        specificity=_share(on_negatives),
    )


def _share(right: list[bool]) -> float | None:
    return float(np.mean(right)) if right else None
