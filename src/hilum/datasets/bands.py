"""The names of groups of scans: bands of a number, and the order in which groups are listed."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

NOT_GIVEN, RARE = "not given", "rare values"
ACQUISITION = ("data source", "manufacturer", "kernel", "slice thickness")
SOURCE, MANUFACTURER, KERNEL, THICKNESS = ACQUISITION
THICKNESS_BANDS = {1: "up to 1", 1.5: "over 1 to 1.5", 3: "over 1.5 to 3", np.inf: "over 3"}
AGE_EDGES = (18, 40, 50, 60, 70, 80)


def band_thickness(thickness_mm: float) -> str:
    band = bisect_left([*THICKNESS_BANDS], round(thickness_mm, 2))
    return f"{[*THICKNESS_BANDS.values()][band]} mm"


def band_number(value: float, edges: Sequence[float]) -> str:
    """Name the band of a value. Each of the rising `edges` begins a band."""
    band = bisect_right(edges, value)
    if band == 0:
        return f"under {edges[0]:g}"
    if band == len(edges):
        return f"{edges[-1]:g} and over"
    return f"{edges[band - 1]:g} to under {edges[band]:g}"


def choose_edges(values: Sequence[float]) -> list[float]:
    """Return the quartiles, rounded as far as their distance allows."""
    quartiles = np.percentile(values, [25, 50, 75])
    spread = np.ptp(quartiles) or np.ptp(values) or 1
    decimals = -int(np.floor(np.log10(spread / 3)))
    return sorted({*(quartiles.round(decimals) + 0.0).tolist()})


def sort_groups(names: Iterable[str]) -> list[str]:
    """Return the distinct names in their natural order, in which bands rise."""

    def place(name: str) -> tuple[object, ...]:
        parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", name.casefold())
        natural = [float(part) if number % 2 else part for number, part in enumerate(parts)]
        is_lowest = bool(re.match(r"(under|up to) -?\d|<", name))
        return name == NOT_GIVEN, name == RARE, not is_lowest, natural, name

    return sorted(set(names), key=place)
