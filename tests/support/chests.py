"""A chest with the things that a lung mask must keep or drop, and where each of them is."""

from types import SimpleNamespace

import numpy as np

from hilum.imaging.stacks import Stack

SPACING_MM = np.array([3.0, 2.5, 2.5])
SHAPE = (70, 112, 140)


def chest():
    z, y, x = (np.indices(SHAPE).T * SPACING_MM).T
    x, y = x - 175, y - 120

    def ball(centre, radii):
        return sum(((p - c) / r) ** 2 for p, c, r in zip((z, y, x), centre, radii, strict=True)) < 1

    right, left = (ball((120, 0, side), (75, 70, 52)) for side in (-72, 72))
    airway = (np.hypot(x, y) < 9) & (z > 135) | (np.hypot(z - 135, y) < 6) & (np.abs(x) < 30)
    parts = SimpleNamespace(
        right=right,
        left=left,
        nodule=ball((120, 0, -122), (11, 11, 11)) & right,
        trachea=airway & (z > 147),  # above the carina
        gas=ball((22, 0, 70), (18, 25, 25)),
        table=(y > 118) & (y < 140) & (np.abs(x) < 130),
    )
    hu = np.where(np.hypot(x / 155, y / 100) < 1, 30.0, -1000)
    hu[(y > 112) & (y < 146) & (np.abs(x) < 136)] = 200
    hu[right | left] = -850
    hu[parts.nodule] = 30
    hu[airway | parts.gas | parts.table] = -1000
    hu += np.random.default_rng(0).normal(0, 25, SHAPE)
    return Stack(hu[None].astype(np.float32), SPACING_MM), parts


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())
