"""Fitting a head to pooled features, with its calibration, its attention and its doubt.

Kernel ridge regression gives, in closed form, each patient's scores from a fit without that
patient. The penalty, the calibration, the attention and the limit of novelty are all set on those.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from hilum.imaging.geometry import Flags, Floats, Indices
from hilum.scoring.classes import class_mean
from hilum.tasks.classification.nn.heads import (
    measure_likeness,
    measure_novelty,
    measure_squared_distances,
)
from hilum.tasks.classification.pooling import Pooling, softmax

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
MOST_CENTRES = 2000
ATTENTION_SPREAD = 10  # of the prior on its weights
# A slice is unfamiliar from this multiple of the novelty that this share of validation slices keep.
NOVELTY_MARGIN, NOVELTY_SHARE = 1.25, 0.99
LEAST_NOVELTY_LIMIT = 0.1  # where patients are so alike that their distances are rounding errors


@dataclass(frozen=True)
class Examples:
    """What is known of the slices that a head is fitted on. A scan's slices are adjacent."""

    labels: Indices
    patients: Indices
    scans: Indices
    shows_lesion: Floats  # 1, 0, or NaN where nothing marks the scan's lesion slices
    is_validation: Flags  # no fused layer has trained on it
    by_scan: bool  # whether labels belong to whole scans, of which few slices may show them

    @cached_property
    def starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.scans, prepend=-1))

    @cached_property
    def one_hot(self) -> Floats:
        return np.asarray(np.eye(self.labels.max() + 1)[self.labels])

    def soften(self, targets: Floats) -> Floats:
        """Temper targets as Platt does, so that a few patients cannot teach certainty."""
        doubt = 1 / (len(np.unique(self.patients[self.is_validation])) + 2)
        return np.asarray((1 - doubt) * targets + doubt / targets.shape[1])


class FittedHead(NamedTuple):
    weights: dict[str, NDArray[Any]]  # of a KernelHead
    pooling: Pooling
    penalty: float
    score: float  # the class-balanced geometric mean of the true class's probability
    probabilities: Floats  # of each example, from a fit without its patient


class Ridge:
    """Ridge regression on one design matrix (n, m), for any targets."""

    def __init__(self, design: Tensor, gram: Tensor, penalty: float, patients: Indices) -> None:
        self.penalty = penalty
        self._factor = torch.linalg.cholesky(gram + penalty * torch.eye(len(gram)))
        self._root = torch.linalg.solve_triangular(self._factor, design.T, upper=False).T
        order = np.argsort(patients, kind="stable")
        self._rows = np.split(order, np.flatnonzero(np.diff(patients[order])) + 1)

    def fit(self, targets: Floats) -> Tensor:
        projected = self._root.T @ torch.from_numpy(targets)
        weight: Tensor = torch.linalg.solve_triangular(self._factor.T, projected, upper=True)
        return weight

    def predict_left_out(self, targets: Floats) -> Floats:
        """Return each row's prediction by a fit without the rows of its patient."""
        root = self._root.numpy()
        errors = targets - root @ (root.T @ targets)
        for rows in self._rows:
            own = root[rows]
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - own @ own.T, errors[rows])
        return np.asarray(targets - errors)


class Trial(NamedTuple):
    """A regression on one set of targets with one penalty, calibrated and scored."""

    ridge: Ridge
    targets: Floats
    scale: float
    bias: Floats
    probabilities: Floats
    pooling: Pooling
    score: float


def fit_head(
    layers: Sequence[NDArray[np.float32]],
    examples: Examples,
    penalties: Sequence[float] = PENALTIES,
) -> FittedHead:
    """Fit a kernel head on each layer's features (n, d), with the best of rising `penalties`."""
    mean = np.hstack([layer.mean(axis=0) for layer in layers])
    scale = np.hstack([_measure_scale(layer) for layer in layers]) * np.float32(len(layers) ** 0.5)
    features = (
        torch.from_numpy(np.hstack(layers)).sub_(torch.tensor(mean)).div_(torch.tensor(scale))
    )
    chosen = np.sort(np.random.default_rng(0).permutation(len(features))[:MOST_CENTRES])
    distances = measure_squared_distances(features, features[chosen])

    # Nyström's approximation, which is exact while every slice is a centre.
    among_centres = measure_squared_distances(*[features[chosen].double()] * 2)
    basis = torch.linalg.cholesky(measure_likeness(among_centres) + 1e-4 * torch.eye(len(chosen)))
    design = torch.linalg.solve_triangular(
        basis, measure_likeness(distances.double()).T, upper=False
    ).T

    gram, shares = design.T @ design, [np.ones(len(features))]
    if examples.by_scan:  # the class may show in all of a scan's slices, or in few
        shares.append(_find_telling_slices(distances, examples, chosen))
    trials = []
    for shown in shares:
        ridges = (Ridge(design, gram, penalty, examples.patients) for penalty in penalties)
        trials.append(_search_penalty(ridges, _make_targets(examples, shown), examples))
    best = max(trials, key=lambda trial: trial.score)

    weight = torch.linalg.solve_triangular(basis.T, best.ridge.fit(best.targets), upper=True)
    distances[examples.patients[:, None] == examples.patients[chosen]] = torch.inf
    weights = {
        "mean": mean,
        "scale": scale,
        "centres": features[chosen].numpy(),
        "weight": best.scale * weight.numpy(),
        "bias": best.bias,
        "most_novelty": np.r_[
            _limit_novelty(measure_novelty(distances).numpy(), best.targets, examples)
        ],
        "least_contrast": np.zeros(1),
    }
    arrays = {name: value.astype(np.float32) for name, value in weights.items()}
    return FittedHead(arrays, best.pooling, best.ridge.penalty, best.score, best.probabilities)


def _limit_novelty(novelty: Floats, targets: Floats, examples: Examples) -> float:
    """Return a limit that leaves room for the slices that teach a class, however few they are."""
    rows = examples.is_validation
    groups = novelty[rows], novelty[rows & (np.ptp(targets, axis=1) >= 0.5)]
    usual = max(float(np.quantile(group, NOVELTY_SHARE)) for group in groups if len(group))
    return max(NOVELTY_MARGIN * usual, LEAST_NOVELTY_LIMIT)


def _measure_scale(layer: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return divisors that give each feature, and then each layer, an equal say in a distance."""
    spread = layer.std(axis=0)
    # A channel that is nearly dead here would have any later activity blown up.
    spread = np.maximum(spread, max(0.1 * np.median(spread), 0.01 * spread.mean(), 1e-9))
    return np.asarray(spread * layer.shape[1] ** 0.5, np.float32)


def _find_telling_slices(distances: Tensor, examples: Examples, centres: Indices) -> Floats:
    """Rate each slice from 0 to 1, by how much less than its scan it resembles other classes."""
    is_alike = torch.from_numpy(examples.labels[:, None] == examples.labels[centres])
    novelty = measure_novelty(distances.masked_fill(is_alike, torch.inf)).nan_to_num().numpy()
    leads = [scan - np.median(scan) for scan in np.split(novelty, examples.starts[1:])]
    rated = [own.clip(0) / own.max() if own.max() > 0 else np.ones(len(own)) for own in leads]
    return np.hstack(rated)


def _make_targets(examples: Examples, shown: Floats) -> Floats:
    """Teach a slice its scan's class as far as marks, or else `shown`, say that it shows it.

    A row is a probability for each class, less an even share, so zeros teach no class.
    """
    shown = np.where(np.isnan(examples.shows_lesion), shown, examples.shows_lesion)
    return np.asarray(shown[:, None] * (examples.one_hot - 1 / examples.one_hot.shape[1]))


def _search_penalty(ridges: Iterable[Ridge], targets: Floats, examples: Examples) -> Trial:
    """Try each regression in turn, until the validation score falls."""
    best = None
    for ridge in ridges:
        scores = ridge.predict_left_out(targets)
        scale, bias = _calibrate(scores, targets, examples)
        probabilities = softmax(scale * scores + bias)
        pooling = _fit_pooling(probabilities, examples)
        score = _score(probabilities, pooling, examples)
        if best and score <= best.score:
            break
        best = Trial(ridge, targets, scale, bias, probabilities, pooling, score)
    assert best
    return best


def _calibrate(scores: Floats, targets: Floats, examples: Examples) -> tuple[float, Floats]:
    """Fit a temperature, and a bias for each class, to the validation patients' left-out scores."""
    rows = examples.is_validation
    given, wanted = scores[rows], examples.soften(targets[rows] + 1 / targets.shape[1])

    def compute_loss(vector: Floats) -> tuple[float, Floats]:
        found = softmax(vector[0] * given + vector[1:])
        slope = (found - wanted) / len(given)
        return _cross_entropy(found, wanted) / len(given), np.r_[
            (slope * given).sum(), slope.sum(0)
        ]

    # The scale stays positive: without any signal, left-out scores lean away from the truth.
    bounds = [(0.1, np.inf)] + [(-np.inf, np.inf)] * targets.shape[1]
    best = minimize(compute_loss, np.r_[1, np.zeros(targets.shape[1])], jac=True, bounds=bounds)
    return best.x[0], best.x[1:]


def _fit_pooling(probabilities: Floats, examples: Examples) -> Pooling:
    """Learn the attention that best gives the validation scans their labels."""
    classes, rows = probabilities.shape[1], examples.is_validation
    neutral = np.r_[np.zeros(classes + 1), 1, np.zeros(classes)]
    if len(examples.starts) == len(probabilities):
        return Pooling.from_vector(neutral, examples.by_scan)
    starts = np.flatnonzero(np.diff(examples.scans[rows], prepend=-1))
    given, wanted = probabilities[rows], examples.soften(examples.one_hot[rows][starts])
    spreads = np.r_[np.full(classes + 1, ATTENTION_SPREAD), np.full(classes + 1, 2)]

    def compute_loss(vector: Floats) -> float:
        found = Pooling.from_vector(vector, examples.by_scan).apply(given, starts)[0]
        return _cross_entropy(found, wanted) + float(
            np.square((vector - neutral) / spreads).sum() / 2
        )

    first = neutral.copy()
    first[classes] = ATTENTION_SPREAD  # even attention gives few lesion slices no gradient
    bounds = [(0.1 if n == classes + 1 else -np.inf, np.inf) for n in range(len(neutral))]
    return Pooling.from_vector(minimize(compute_loss, first, bounds=bounds).x, examples.by_scan)


def _cross_entropy(found: Floats, wanted: Floats) -> float:
    return -float((wanted * np.log(found + 1e-12)).sum())


def _score(probabilities: Floats, pooling: Pooling, examples: Examples) -> float:
    labels, rows = examples.labels, examples.is_validation
    if examples.by_scan:
        probabilities = pooling.apply(probabilities, examples.starts)[0]
        labels, rows = labels[examples.starts], rows[examples.starts]
    true = probabilities[np.arange(len(labels)), labels]
    return float(np.exp(class_mean(np.log(true[rows] + 1e-12), labels[rows])))
