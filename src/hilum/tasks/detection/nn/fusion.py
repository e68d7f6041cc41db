"""Fusing and calibrating a model's marks, with a weight for each member from validation scans."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from hilum.imaging.geometry import Findings, Floats, Marks, Spheres
from hilum.scoring.matching import MOST_MARKS_PER_SCAN
from hilum.tasks.detection.nn.clustering import average_marks, group_by_finding, merge_sizes

ABSENT_LOGIT = -5.0  # of a member that has no mark on a finding
LARGEST_LOGIT = 12.0
LEAST_WEIGHT = 0.05
# The pull towards equal weights, which decides where the validation set has few nodules.
PRIOR_STRENGTH = 0.5


class Vote(BaseModel):
    """How a member counts. The ensemble's logit is the mean of weight × logit + bias."""

    weight: float = 1
    bias: float = 0


def fuse_marks(members: Sequence[Marks], votes: Sequence[Vote]) -> Marks:
    """Merge the members' marks on each finding into one mark, with a calibrated probability."""
    boxes, logits = _tally(members)
    fused = np.mean(logits * [v.weight for v in votes] + [v.bias for v in votes], axis=1)
    marks = Marks(boxes.centres_mm, boxes.diameters_mm, 1 / (1 + np.exp(-fused)))
    return marks if len(members) == 1 else merge_sizes(marks)[:MOST_MARKS_PER_SCAN]


def fit_votes(scans: Iterable[tuple[Sequence[Marks], Findings]], members: int) -> list[Vote]:
    """Fit the votes by logistic regression, to each scan's marks of every member.

    For a single member, that is Platt scaling.
    """
    from scipy.optimize import minimize  # the image that writes reports has no SciPy

    tables = [np.empty((0, members + 1))]
    for marks, findings in scans:
        boxes, logits = _tally(marks)
        hits = findings.nodules.hold(boxes.centres_mm).any(axis=1)
        scored = hits | ~findings.excluded.hold(boxes.centres_mm).any(axis=1)
        tables.append(np.column_stack([logits, np.where(hits, 1, -1)])[scored])
    table = np.concatenate(tables)
    prior = np.append(np.ones(members), 0)

    def compute_loss(values: Floats) -> float:
        fused = table[:, :-1] @ values[:-1] / members + values[-1]
        misfit = np.logaddexp(0, -table[:, -1] * fused).sum()
        return float(misfit + PRIOR_STRENGTH * np.square(values - prior).sum())

    bounds = [(LEAST_WEIGHT, None)] * members + [(None, None)]
    *weights, bias = minimize(compute_loss, prior, bounds=bounds).x.round(3).tolist()
    return [Vote(weight=weight, bias=bias) for weight in weights]


def _tally(members: Sequence[Marks]) -> tuple[Spheres, Floats]:
    """Return each finding's box, and the logits (finding, member) that the members give it."""
    if len(members) == 1:  # clipped only where floats end, so that its ranking stays as it is
        return members[0], _compute_logits(members[0]).clip(-100, 100)[:, None]
    findings = list(group_by_finding(members, spare_wholes=True))
    boxes, logits = [], np.full((len(findings), len(members)), ABSENT_LOGIT)
    for number, (voters, marks) in enumerate(findings):
        logits[number, voters] = _compute_logits(marks).clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        boxes.append(average_marks(marks)[0])
    return Spheres.from_rows(np.array(boxes)), logits


def _compute_logits(marks: Marks) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(marks.probabilities) - np.log1p(-marks.probabilities))
