"""A permutation test of whether one group's mean is below that of the others.

Patients are shuffled between the two sides. The statistic is Welch's t, so that a group whose
scores only vary more, or whose patients have more scans, does not pass for a weaker one.
"""

import math

import numpy as np

from hilum.imaging.geometry import Floats

# So many shuffles are drawn that this many may be as extreme in a group that is found weak.
RESOLUTION = 20
BATCH_SHUFFLES, BATCH_CELLS = 250, 500_000
TINY = 1e-12


def is_mean_lower(own: Floats, others: Floats, level: float) -> bool:
    """Tell whether the one-sided p-value is at most `level`.

    Each side is (patients, 2), with each one's sum and count.
    """
    sums, counts = np.vstack([own, others]).T
    moments = np.array([sums, counts, sums**2, sums * counts, counts**2])
    whole = moments.sum(axis=1, keepdims=True)

    def compute_t(are_own: Floats) -> Floats:
        inside = moments @ are_own.T
        (mean, variance), (rest, its_variance) = _estimate(inside), _estimate(whole - inside)
        return np.asarray((rest - mean) / np.sqrt(variance + its_variance + TINY))

    sides, rng = np.repeat([1.0, 0.0], [len(own), len(others)]), np.random.default_rng(0)
    observed = compute_t(sides[None])[0]
    as_extreme = 0 if observed > 0 else RESOLUTION
    left = math.ceil(RESOLUTION / level) - 1
    while left and as_extreme < RESOLUTION:  # most groups are cleared by the first batch
        batch = min(left, BATCH_SHUFFLES, math.ceil(BATCH_CELLS / len(sides)))
        shuffled = compute_t(rng.permuted(np.tile(sides, (batch, 1)), axis=1))
        as_extreme += int((shuffled >= observed - TINY**0.5).sum())
        left -= batch
    return as_extreme < RESOLUTION


def _estimate(moments: Floats) -> tuple[Floats, Floats]:
    """Return the mean and its variance, with each patient's cases as one cluster."""
    total, count, squares, products, squared_counts = moments
    mean = total / count
    return mean, (squares - 2 * mean * products + mean**2 * squared_counts).clip(0) / count**2
