"""Cutting a volume into tiles whose outputs join without seams."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hilum.imaging.geometry import Indices


class Tile(NamedTuple):
    """The network reads `start` to `stop`; only its outputs on the core are kept."""

    core_start: Indices
    core_stop: Indices
    start: Indices
    stop: Indices


def tiles(shape: Indices, stride: int, reach_voxels: int, most_voxels: float) -> Iterator[Tile]:
    """Few tiles of at most `most_voxels`, each with all the context that its core can see.

    A core is never made narrower than that context, so a very small limit is exceeded.
    """
    halo = -(-reach_voxels // stride) * stride
    cells = shape // stride
    counts = np.ones(3, dtype=np.int64)
    while True:
        cores = -(-cells // counts) * stride
        sides = np.minimum(cores + halo * np.minimum(counts - 1, 2), shape)
        if sides.prod() <= most_voxels or cores.max() <= halo:
            break
        counts[cores.argmax()] += 1

    for position in np.ndindex(*counts):
        start, stop = (cells * (np.array(position) + end) // counts * stride for end in (0, 1))
        yield Tile(start, stop, np.maximum(start - halo, 0), np.minimum(stop + halo, shape))
