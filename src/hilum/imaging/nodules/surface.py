"""A smooth surface around a nodule, from where rays out of its centre pass into lung.

A ray that runs into the chest wall or along a vessel finds no edge, or one far from its
neighbours'. It takes its length from them, which is what cuts the nodule free.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from hilum.imaging.geometry import Floats
from hilum.imaging.stacks import Values

RAYS = 256
SAMPLES = 48  # along a ray
REACH = 2.2  # of a ray, in radii of the mark
ROUNDS = 4
STIFFNESS = 6.0
WIDTH = 0.8
OUTLIER = 0.25
DARK = 2.0
OWN = 0.15
HULL = 0.0
MAP_ROWS = 25  # of the map of latitudes and longitudes on which the rays are interpolated


def _to_directions(polar: Floats, azimuth: Floats) -> Floats:
    sine = np.sin(polar)
    return np.stack([np.cos(polar), sine * np.sin(azimuth), sine * np.cos(azimuth)], axis=-1)


# A Fibonacci spiral spreads the rays evenly.
DIRECTIONS = _to_directions(
    np.arccos(1 - (2 * np.arange(RAYS) + 1) / RAYS), np.arange(RAYS) * np.pi * (3 - np.sqrt(5))
)
COSINES = DIRECTIONS @ DIRECTIONS.T


@dataclass(frozen=True)
class Surface:
    """Positions are [z, y, x] millimetres from the first voxel."""

    centre_mm: Floats
    radii_mm: Floats  # for each ray
    trust: Floats  # for each ray, from 0 if it found no edge to 1 if that lies on the surface
    edges_mm: Floats  # for each ray, where it passes into lung: infinite if it never does

    def measure_depths(self, points_mm: Floats) -> Floats:
        """Return how far inside the surface each of the points (3, n) lies, along its ray."""
        z, y, x = offsets_mm = points_mm - self.centre_mm[:, None]
        angles = np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + np.pi])
        radii_mm = ndimage.map_coordinates(
            _build_map_weights() @ self.radii_mm,
            angles * (MAP_ROWS - 1) / np.pi,
            order=1,
            mode="nearest",
        )
        return np.asarray(radii_mm - np.linalg.norm(offsets_mm, axis=0))


def fit_surface(excess: Values, spacing_mm: Floats, centre_mm: Floats, radius_mm: float) -> Surface:
    """Fit a surface to where `excess` falls below zero, starting from a sphere."""
    steps_mm = np.linspace(0, REACH * radius_mm + spacing_mm.max() / 2, SAMPLES)
    smooth_mm, shift_mm = np.full(RAYS, radius_mm), np.zeros(3)
    for _ in range(ROUNDS):
        centre_mm = centre_mm + shift_mm
        smooth_mm = np.maximum(smooth_mm - DIRECTIONS @ shift_mm, radius_mm / 4)
        points = (centre_mm + DIRECTIONS[:, None] * steps_mm[:, None]) / spacing_mm
        profiles = ndimage.map_coordinates(excess, points.T, order=1, mode="nearest").T
        edges_mm = _choose_edges(profiles, steps_mm, smooth_mm)
        smooth_mm, trust = _smooth_edges(edges_mm, smooth_mm, radius_mm)
        bounded_mm = np.minimum(smooth_mm, _measure_hull(edges_mm, trust) + HULL * radius_mm)
        bounded_mm = np.maximum(bounded_mm, radius_mm / 10)
        shift_mm = 0.75 * bounded_mm**4 @ DIRECTIONS / (bounded_mm**3).sum()  # to the centroid
    radii_mm = np.where(edges_mm < smooth_mm * (1 + OWN), edges_mm, bounded_mm)
    return Surface(centre_mm, radii_mm, trust, edges_mm)


def _choose_edges(profiles: Values, steps_mm: Floats, expected_mm: Floats) -> Floats:
    """Return each ray's step into lung that is near the expected one and behind little air."""
    before, after = profiles[:, :-1], profiles[:, 1:]
    falls = (before > 0) & (after <= 0)
    edges_mm = steps_mm[:-1] + steps_mm[1] * before / np.where(falls, before - after, np.inf)
    air_mm = np.cumsum(before <= 0, axis=1) * steps_mm[1]
    costs = np.where(falls, abs(edges_mm - expected_mm[:, None]) + DARK * air_mm, np.inf)
    return np.where(falls.any(axis=1), edges_mm[np.arange(RAYS), costs.argmin(axis=1)], np.inf)


def _smooth_edges(edges_mm: Floats, smooth_mm: Floats, radius_mm: float) -> tuple[Floats, Floats]:
    """Return smooth radii that follow the edges but not their outliers, and each edge's weight."""
    shapes = _build_shapes()
    wanted = np.log(np.clip(edges_mm / radius_mm, 0.1, 10))
    fitted = np.log(smooth_mm / radius_mm)
    for _ in range(3):
        trust = np.isfinite(edges_mm) / (1 + ((wanted - fitted) / OUTLIER) ** 2) ** 2
        weighted = shapes.T * trust
        normal = weighted @ shapes + STIFFNESS * np.eye(shapes.shape[1])
        fitted = shapes @ np.linalg.solve(normal, weighted @ wanted)
    return radius_mm * np.exp(fitted), trust


def _measure_hull(edges_mm: Floats, trust: Floats) -> Floats:
    """Return where each ray leaves the convex hull of the trusted edges, as the pleura would run."""
    trusted = trust > 0.25
    planes_mm = (COSINES[:, trusted] * edges_mm[trusted]).max(axis=1, initial=0)
    return np.asarray((planes_mm / np.maximum(COSINES, 1e-6) + 1e6 * (COSINES <= 0)).min(axis=1))


@cache
def _build_shapes() -> Floats:
    """Return the smoothest functions of a ray's direction, scaled by how usual each one is."""
    variances, shapes = np.linalg.eigh(np.exp((COSINES - 1) / WIDTH**2))
    return np.asarray(shapes[:, -36:] * np.sqrt(variances[-36:]))  # spherical harmonics to degree 5


@cache
def _build_map_weights() -> Floats:
    """Return the weight of each ray at each latitude and longitude."""
    polar, azimuth = np.linspace(0, np.pi, MAP_ROWS), np.linspace(-np.pi, np.pi, 2 * MAP_ROWS - 1)
    cosines = _to_directions(*np.meshgrid(polar, azimuth, indexing="ij")) @ DIRECTIONS.T
    weights = np.exp((cosines - 1) * RAYS / 4)  # about as wide as the gaps between rays
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
