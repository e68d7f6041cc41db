"""Telling masks of the lungs from masks of anything else."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hilum.imaging.lungs.threshold import AIR_BELOW_HU

LEAST_LUNG_SHARE = 0.02  # of an image


def is_lung_mask(hu: NDArray[Any], labels: NDArray[Any]) -> bool:
    """Tell whether a mask is a large region of air."""
    inside = labels != 0
    return bool(inside.mean() > LEAST_LUNG_SHARE and np.median(hu[inside]) < AIR_BELOW_HU)
