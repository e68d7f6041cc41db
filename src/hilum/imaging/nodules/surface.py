"""A surface around a nodule, from where rays out of its centre pass into lung.

A ray that runs into the chest wall or along a vessel finds no edge, or one far beyond its
neighbours'. It takes its length from them, which is what cuts the nodule free.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hilum.imaging.geometry import Floats
from hilum.imaging.nodules.rays import COSINES, DIRECTIONS, RAYS, cast_rays, sample
from hilum.imaging.stacks import Values

REACH = 2.2  # of a ray, in radii of the mark
SAMPLES = 48  # along a ray
ROUNDS = 3  # of finding the edges and moving to their middle
HARMONICS = 36  # spherical ones, up to degree 5
SMOOTHNESS = 0.8  # the angle over which radii are alike, in radians
STIFFNESS = 2.0  # the pull towards the mark's sphere, against 1 for each ray's edge
OUTLIER = 0.25  # an edge this far from the smooth surface, as a log ratio, has a quarter's weight
LOBE = 1.5  # an edge within this many times the smooth radius belongs to the nodule
CAVITY = 0.6  # air within this share of the radius may be the nodule's own
BULGE = 0.15  # how far a nodule may reach into the wall, in radii of the mark


@dataclass(frozen=True)
class Surface:
    centre_mm: Floats
    radii_mm: Floats  # for each ray
    border: float  # about the share of the rays that end at an edge
    # How the edges face, as shares along three axes, smallest first: (⅓, ⅓, ⅓) for a ball,
    # (0, ½, ½) for a tube and (0, 0, 1) for a wall.
    facing: Floats


def fit_surface(excess: Values, spacing_mm: Floats, centre_mm: Floats, radius_mm: float) -> Surface:
    """Fit a surface to where `excess` falls below zero, starting from a sphere."""
    steps_mm = np.linspace(0, REACH * radius_mm + spacing_mm.max() / 2, SAMPLES)
    smooth_mm, shift_mm = np.full(RAYS, radius_mm), np.zeros(3)
    for _ in range(ROUNDS):
        centre_mm = centre_mm + shift_mm
        smooth_mm = np.maximum(smooth_mm - DIRECTIONS @ shift_mm, radius_mm / 4)
        profiles = cast_rays(excess, spacing_mm, centre_mm, steps_mm)
        edges_mm = _choose_edges(profiles, steps_mm, smooth_mm)
        smooth_mm, trust = _smooth_edges(edges_mm, smooth_mm, radius_mm)
        hull_mm = _measure_hull(np.where(trust > 0.25, edges_mm, 0))
        guessed_mm = np.minimum(smooth_mm, hull_mm + BULGE * radius_mm)
        shift_mm = 0.75 * guessed_mm**4 @ DIRECTIONS / (guessed_mm**3).sum()  # to the centroid
    radii_mm = np.where(edges_mm < LOBE * smooth_mm, edges_mm, guessed_mm)
    ends_mm = centre_mm + DIRECTIONS * radii_mm[:, None]
    facing = _measure_facing(excess, spacing_mm, ends_mm, trust * radii_mm**2, radius_mm / 4)
    return Surface(centre_mm, radii_mm, float(trust.mean()), facing)


def _choose_edges(profiles: Values, steps_mm: Floats, expected_mm: Floats) -> Floats:
    """Return each ray's step into lung that is near the expected one and behind little air.

    A ray that never passes into lung gets infinity.
    """
    before, after = profiles[:, :-1], profiles[:, 1:]
    falls = (before > 0) & (after <= 0)
    edges_mm = steps_mm[:-1] + steps_mm[1] * before / np.where(falls, before - after, np.inf)
    is_gap = (before <= 0) & (steps_mm[:-1] > CAVITY * expected_mm[:, None])
    costs = abs(edges_mm - expected_mm[:, None]) + np.cumsum(is_gap, axis=1) * steps_mm[1]
    best = np.where(falls, costs, np.inf).argmin(axis=1)
    return np.where(falls.any(axis=1), edges_mm[np.arange(RAYS), best], np.inf)


def _smooth_edges(edges_mm: Floats, smooth_mm: Floats, radius_mm: float) -> tuple[Floats, Floats]:
    """Return smooth radii that follow the edges but not their outliers, and each edge's weight."""
    shapes = _build_shapes()
    wanted = np.log(np.clip(edges_mm / radius_mm, 0.1, 10))
    fitted = np.log(smooth_mm / radius_mm)
    for _ in range(3):
        trust = np.isfinite(edges_mm) / (1 + ((wanted - fitted) / OUTLIER) ** 2) ** 2
        weighted = shapes.T * trust
        normal = weighted @ shapes + STIFFNESS * np.eye(HARMONICS)
        fitted = shapes @ np.linalg.solve(normal, weighted @ wanted)
    return radius_mm * np.exp(fitted), trust


def _measure_hull(edges_mm: Floats) -> Floats:
    """Return where each ray leaves the convex hull of the edges, which is how the pleura runs."""
    planes_mm = (COSINES * edges_mm).max(axis=1)
    exits_mm = np.where(COSINES > 0.01, planes_mm / np.maximum(COSINES, 0.01), np.inf)
    return np.asarray(exits_mm.min(axis=1))


def _measure_facing(
    excess: Values, spacing_mm: Floats, ends_mm: Floats, areas: Floats, span_mm: float
) -> Floats:
    spans_mm = np.diag(np.maximum(span_mm, spacing_mm / 2))  # thick slices flatten the slopes
    ahead, behind = (sample(excess, spacing_mm, ends_mm[:, None] + s * spans_mm) for s in (1, -1))
    slopes = ahead - behind
    shares = np.linalg.eigvalsh((slopes.T * areas) @ slopes)
    return np.asarray(shares / (shares.sum() or 1))


@cache
def _build_shapes() -> Floats:
    """Return the smoothest functions of a ray's direction, scaled by how usual each one is."""
    variances, shapes = np.linalg.eigh(np.exp((COSINES - 1) / SMOOTHNESS**2))
    return np.asarray((shapes * np.sqrt(abs(variances)))[:, -HARMONICS:])
