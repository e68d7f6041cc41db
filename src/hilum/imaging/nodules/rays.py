"""Rays in all directions from a point. Arrays and positions are in [z, y, x] order."""

from functools import cache

import numpy as np
from scipy import ndimage

from hilum.imaging.geometry import Floats
from hilum.imaging.stacks import Values

RAYS = 256
MAP_ROWS = 25  # of the map of latitudes and longitudes on which rays are interpolated


def _to_directions(polar: Floats, azimuth: Floats) -> Floats:
    sine = np.sin(polar)
    return np.stack([np.cos(polar), sine * np.sin(azimuth), sine * np.cos(azimuth)], axis=-1)


# A Fibonacci spiral spreads the rays evenly.
DIRECTIONS = _to_directions(
    np.arccos(1 - (2 * np.arange(RAYS) + 1) / RAYS), np.arange(RAYS) * np.pi * (3 - np.sqrt(5))
)
COSINES = DIRECTIONS @ DIRECTIONS.T


def sample(values: Values, spacing_mm: Floats, points_mm: Floats) -> Values:
    """Interpolate at points (..., 3), which are in millimetres from the first voxel."""
    voxels = np.moveaxis(points_mm / spacing_mm, -1, 0)
    return np.asarray(ndimage.map_coordinates(values, voxels, order=1, mode="nearest"))


def cast_rays(values: Values, spacing_mm: Floats, centre_mm: Floats, steps_mm: Floats) -> Values:
    """Return the values along each ray, as (rays, steps)."""
    return sample(values, spacing_mm, centre_mm + DIRECTIONS[:, None] * steps_mm[:, None])


def interpolate_rays(lengths_mm: Floats, offsets_mm: Floats) -> Floats:
    """Return the length that a ray would have in the direction of each offset (n, 3)."""
    z, y, x = offsets_mm.T
    angles = np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + np.pi])
    places = angles * (MAP_ROWS - 1) / np.pi
    on_map_mm = _build_map_weights() @ lengths_mm
    return np.asarray(ndimage.map_coordinates(on_map_mm, places, order=1, mode="nearest"))


@cache
def _build_map_weights() -> Floats:
    """Return the weight of each ray at each latitude and longitude."""
    polar, azimuth = np.linspace(0, np.pi, MAP_ROWS), np.linspace(-np.pi, np.pi, 2 * MAP_ROWS - 1)
    cosines = _to_directions(*np.meshgrid(polar, azimuth, indexing="ij")) @ DIRECTIONS.T
    weights = np.exp((cosines - 1) * RAYS / 4)  # about as wide as the gaps between rays
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
