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
    """Tiles of at most `most_voxels`, each with all the context that its core can see.

    That context is computed twice, so the cut with the fewest voxels in all is chosen. A core
    is never much narrower than its context, so a very small limit is exceeded.
    """
    halo = -(-reach_voxels // stride) * stride
    cells = shape // stride
    cuts = np.argwhere(np.ones(-(-shape // halo))) + 1
    cores = -(-cells // cuts) * stride
    largest = np.minimum(cores + halo * np.minimum(cuts - 1, 2), shape).prod(axis=1)
    work = (shape + 2 * halo * (cuts - 1)).prod(axis=1)
    counts = cuts[np.lexsort([work, np.maximum(largest, most_voxels)])[0]]

    for position in np.ndindex(*counts):
        start, stop = (cells * (np.array(position) + end) // counts * stride for end in (0, 1))
        yield Tile(start, stop, np.maximum(start - halo, 0), np.minimum(stop + halo, shape))
