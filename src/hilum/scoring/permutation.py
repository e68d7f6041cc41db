"""A permutation test of whether a group's mean is below that of all the other groups.

Patients are shuffled between the groups. The statistic is Welch's t, so that a group whose scores
only vary more, or whose patients have more scans, does not pass for a weaker one.
"""

import math

import numpy as np

from hilum.imaging.geometry import Flags, Floats, Indices

# So many shuffles are drawn that this many may be as extreme in a group that is found weak.
RESOLUTION = 20
BATCH_SHUFFLES, BATCH_CELLS = 250, 500_000
TINY = 1e-12


def find_weak_groups(tallies: Floats, groups: Indices, tested: Flags, level: float) -> Flags:
    """Tell which of the `tested` groups have a one-sided p-value of at most `level`.

    `tallies` is (patients, 2), each one's sum and count. `groups` numbers theirs from 0, in order.
    """
    sums, counts = tallies.T
    moments = np.array([sums, counts, sums**2, sums * counts, counts**2])
    starts, whole = np.searchsorted(groups, range(len(tested))), moments.sum(axis=1)[:, None, None]

    def compute_t(orders: Indices) -> Floats:
        own = np.add.reduceat(moments[:, orders], starts, axis=2)[..., tested]
        (mean, variance), (others, their_variance) = _estimate(own), _estimate(whole - own)
        return np.asarray((others - mean) / np.sqrt(variance + their_variance + TINY))

    order, rng = np.arange(len(groups)), np.random.default_rng(0)
    observed = compute_t(order[None])[0]
    as_extreme = np.where(observed > 0, 0, RESOLUTION)
    left = math.ceil(RESOLUTION / level) - 1
    while left and (as_extreme < RESOLUTION).any():  # most groups are cleared by the first batch
        batch = min(left, BATCH_SHUFFLES, math.ceil(BATCH_CELLS / len(order)))
        shuffled = compute_t(rng.permuted(np.tile(order, (batch, 1)), axis=1))
        as_extreme += (shuffled >= observed - TINY**0.5).sum(axis=0)
        left -= batch
    are_weak = tested.copy()
    are_weak[tested] = as_extreme < RESOLUTION
    return are_weak


def _estimate(moments: Floats) -> tuple[Floats, Floats]:
    """Return the mean and its variance, with each patient's cases as one cluster."""
    total, count, squares, products, squared_counts = moments
    mean = total / count
    return mean, (squares - 2 * mean * products + mean**2 * squared_counts).clip(0) / count**2
