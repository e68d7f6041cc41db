"""Measure how often a report's breakdown marks a group, on simulated scores.

python -m benchmarks.false_alarms [--repeats N]
"""

import argparse

from hilum.scoring import breakdown
from tests.support.simulated_scores import list_weak, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    breakdown.RESAMPLES = 2  # the intervals decide nothing
    for patients in (60, 200):
        for kind in ("dice", "slices", "nodules", "false positives"):
            null = [simulate(kind, patients, seed) for seed in range(repeats)]
            planted = [simulate(kind, patients, seed, loss=0.25) for seed in range(repeats // 5)]
            alarms = sum(bool(one.weaknesses) for one in null)
            found = sum(("site", "2") in list_weak(one) for one in planted)
            print(
                f"{patients} patients, {kind}: false alarms in {alarms} of {len(null)}, "
                f"weak site found in {found} of {len(planted)}"
            )


if __name__ == "__main__":
    main()
