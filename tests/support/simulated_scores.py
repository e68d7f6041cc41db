"""Test sets of made-up scores, with groups that mean nothing unless a weakness is planted."""

import numpy as np

from hilum.scoring.breakdown import Measure, break_down
from hilum.scoring.metric import Metric

SHARES = {
    "site": [0.4, 0.3, 0.2, 0.1],
    "sex": [0.5, 0.5],
    "age": [0.1, 0.2, 0.3, 0.25, 0.1, 0.05],
    "kernel": [0.6, 0.3, 0.1],  # of a scan, so that a patient may be in two groups
}


def draw_tally(kind, rng, skill, site):
    """One scan's sum and count. Sites differ in the counts, but not in the mean."""
    if kind == "dice":  # skewed, with a few total failures
        return float(skill * (rng.random() > 0.03)), 1
    if kind == "false positives":
        return int(rng.poisson(8 * (1 - skill))), 1
    count = 1 + int(rng.poisson(3 * site)) if kind == "slices" else int(rng.poisson(1 + site))
    return int(rng.binomial(count, skill)), count


def simulate(kind, patients, seed, loss=0.0):
    """The breakdown of scores near 0.85, less the share `loss` in site 2."""
    rng = np.random.default_rng(seed)
    tallies, owners, groups = {}, {}, {}
    for patient in range(patients):
        own = {column: rng.choice(len(shares), p=shares) for column, shares in SHARES.items()}
        skill = rng.beta(5.1, 0.9) * (1 - loss * (own["site"] == 2))
        for scan in (f"{patient}-{n}" for n in range(rng.integers(1, 4))):
            own["kernel"] = rng.choice(3, p=SHARES["kernel"])
            tallies[scan] = draw_tally(kind, rng, skill, own["site"])
            owners[scan], groups[scan] = str(patient), {c: str(n) for c, n in own.items()}
    measure = Measure(Metric(kind, kind), tallies, lower_is_better=kind == "false positives")
    return break_down([measure], owners, groups)


def list_weak(breakdown):
    return [(one.column, one.group.name) for one in breakdown.weaknesses]
