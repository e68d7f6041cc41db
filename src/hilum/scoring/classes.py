"""Accuracy, sensitivity, specificity and ROC AUC, with intervals that resample patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from hilum.imaging.geometry import Flags, Floats, Indices
from hilum.scoring.bootstrap import (
    RESAMPLES,
    Interval,
    confidence_interval,
    explain_missing_interval,
    resample_patients,
)

RATES = ("sensitivity", "specificity", "auc")
RELIABILITY_BINS = 10


class Rates(BaseModel):
    """The rates of one class against the rest."""

    sensitivity: float
    sensitivity_ci: Interval | None
    specificity: float
    specificity_ci: Interval | None
    auc: float
    auc_ci: Interval | None


class ClassScore(Rates):
    """A classifier's scores. The inherited rates are means over the classes.

    With two classes, the mean sensitivity therefore equals the mean specificity.
    """

    accuracy: float
    accuracy_ci: Interval | None
    no_interval_reason: str | None  # of the accuracy
    count: int
    patients: int
    confusion: list[list[int]]  # a row for each true class
    classes: dict[str, Rates]


@dataclass(frozen=True)
class ClassPredictions:
    probabilities: Floats  # (n, classes)
    truth: Indices
    patients: Indices  # numbered from 0, without gaps

    @property
    def are_right(self) -> Flags:
        return np.asarray(self.probabilities.argmax(axis=1) == self.truth)

    def by_patient(self) -> Self:
        """Average each patient's probabilities. One with two classes counts once in each."""
        pairs, group = np.unique(np.c_[self.patients, self.truth], axis=0, return_inverse=True)
        sums = np.zeros((len(pairs), self.probabilities.shape[1]))
        np.add.at(sums, group, self.probabilities)
        return type(self)(sums / np.bincount(group)[:, None], pairs[:, 1], pairs[:, 0])


class Reliability(NamedTuple):
    """How often predictions are right, in bins of the probability that they give themselves."""

    confidence: Floats
    accuracy: Floats
    counts: Indices
    error: float | None  # the expected calibration error, if there is any prediction


def measure_reliability(probabilities: Floats, truth: Indices) -> Reliability:
    confidence, are_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    edges = np.arange(1, RELIABILITY_BINS) / RELIABILITY_BINS
    _, bins, counts = np.unique(
        np.digitize(confidence, edges), return_inverse=True, return_counts=True
    )
    stated, found = (np.bincount(bins, values) / counts for values in (confidence, are_right))
    error = float(np.average(abs(stated - found), weights=counts)) if len(truth) else None
    return Reliability(stated, found, counts, error)


def score_classes(predictions: ClassPredictions, classes: Sequence[str]) -> ClassScore:
    """Compute a classifier's scores and their intervals. Every class must occur."""
    count, patients = len(classes), int(predictions.patients.max()) + 1
    cells = predictions.truth * count + predictions.probabilities.argmax(axis=1)
    ranks = [np.unique(p, return_inverse=True)[1] for p in predictions.probabilities.T]

    def compute_confusion(weights: Floats) -> Floats:
        return np.bincount(cells, weights, count**2).reshape(count, count).astype(np.float64)

    def figures(weights: Floats) -> Floats:
        """Return the accuracy, the mean of each of RATES, and then each class's RATES."""
        confusion = compute_confusion(weights)
        hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        areas = [_auc(ranks[c], predictions.truth == c, weights) for c in range(count)]
        rates = np.c_[hits / actual, 1 - (predicted - hits) / (actual.sum() - actual), areas]
        return np.asarray(np.r_[hits.sum() / actual.sum(), rates.mean(axis=0), rates.ravel()])

    unweighted = np.ones(len(cells))
    draws = islice(resample_patients(patients, multinomial=True), RESAMPLES)
    with np.errstate(invalid="ignore"):  # a resample that lacks a class has no rate for it
        resampled = np.array([figures(times[predictions.patients]) for times in draws])
    support = _patients_by_rate(predictions, count)
    supports = np.r_[patients, support.min(axis=0), support.ravel()]  # in the order of `figures`
    intervals = [confidence_interval(*figure) for figure in zip(resampled.T, supports, strict=True)]
    values = zip(figures(unweighted), intervals, strict=True)

    def take(*names: str) -> dict[str, object]:
        """Name the next figures of `values`, and their intervals."""
        fields: dict[str, object] = {}
        for name in names:
            fields[name], fields[f"{name}_ci"] = next(values)
        return fields

    return ClassScore.model_validate(
        take("accuracy", *RATES)
        | {"classes": {name: take(*RATES) for name in classes}}
        | {"count": len(cells), "confusion": compute_confusion(unweighted).tolist()}
        | {
            "patients": patients,
            "no_interval_reason": explain_missing_interval(intervals[0], patients),
        }
    )


def _patients_by_rate(predictions: ClassPredictions, classes: int) -> Indices:
    """Count the patients that bear on each rate, with the shape (classes, RATES)."""
    rows = []
    for label in range(classes):
        positives = len(np.unique(predictions.patients[predictions.truth == label]))
        negatives = len(np.unique(predictions.patients[predictions.truth != label]))
        rows.append([positives, negatives, min(positives, negatives)])
    return np.array(rows)


def _auc(ranks: Indices, is_positive: Flags, weights: Floats) -> float:
    """Return the chance that a positive outranks a negative, counting ties as a half."""
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    return float(
        positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum())
    )


def roc_curve(scores: Floats, is_positive: Flags) -> tuple[Floats, Floats]:
    """Return the false and true positive rates as the threshold falls."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    false = np.r_[0, np.bincount(ranks, ~is_positive).cumsum()]
    true = np.r_[0, np.bincount(ranks, is_positive).cumsum()]
    return false / false[-1], true / true[-1]


def class_mean(values: Floats, truth: Indices) -> float:
    """Return the mean of the classes' means, so that each class counts alike."""
    return float(np.mean([values[truth == label].mean() for label in np.unique(truth)]))
