"""A breakdown points to a planted weakness, and seldom to any group where there is none."""

import numpy as np
import pytest

from hilum.report.plots import plot_groups
from hilum.scoring import breakdown as module
from hilum.scoring.breakdown import Measure, break_down
from hilum.scoring.froc import Froc
from hilum.scoring.matching import match_marks
from hilum.scoring.metric import Metric
from hilum.scoring.permutation import is_mean_lower
from tests.support.scans import findings, marks
from tests.support.simulated_scores import list_weak, simulate

KINDS = ["dice", "slices", "nodules", "false positives"]


def broken_down(scans):
    """From each scan's patient, site and score."""
    tallies = {str(n): (score, 1) for n, (_, _, score) in enumerate(scans)}
    patients = {str(n): str(patient) for n, (patient, _, _) in enumerate(scans)}
    groups = {str(n): {"site": site, "same": "x"} for n, (_, site, _) in enumerate(scans)}
    return break_down([Measure(Metric("dice", "Dice"), tallies)], patients, groups)


@pytest.mark.parametrize("kind", KINDS)
def test_it_points_to_a_planted_weakness_and_seldom_to_more(kind, monkeypatch):
    monkeypatch.setattr(module, "RESAMPLES", 2)
    weak = [one for seed in range(5) for one in list_weak(simulate(kind, 150, seed, loss=0.4))]
    assert weak.count(("site", "2")) == 5
    assert len(weak) <= 6  # by chance, another group may hold many of the site's patients


@pytest.mark.slow
def test_false_alarms_are_rare_over_all_groups_and_columns_together(monkeypatch):
    monkeypatch.setattr(module, "RESAMPLES", 2)  # the intervals decide nothing
    null = [simulate(kind, 100, seed) for kind in KINDS for seed in range(30)]
    assert min(one.comparisons for one in null) >= 10  # uncorrected, 4 in 10 would have an alarm
    assert sum(bool(one.weaknesses) for one in null) <= 0.07 * len(null)


def test_a_group_of_few_patients_is_no_finding_however_many_scans_fail():
    good = [(n, "large", 0.8 + n / 1000) for n in range(100)]
    for patients, is_weak in ((9, False), (10, True)):
        bad = [(f"b{n}", "small", 0.01 * n) for n in range(patients) for _ in range(20)]
        breakdown = broken_down(good + bad)
        small = breakdown.columns["site"][1]
        assert (small.patients, small.scans) == (patients, 20 * patients)
        assert (small.is_weak, small.is_compared, bool(small.scores[0].interval)) == (is_weak,) * 3
        assert [*breakdown.columns] == ["site"]


def test_copies_of_a_patients_scan_add_no_evidence():
    scores = np.random.default_rng(1).normal(0.8, 0.1, 40)
    scans = [(n, "ab"[n % 2], score) for n, score in enumerate(scores)]
    once, often = (broken_down(scans * copies).columns["site"] for copies in (1, 30))
    for one, other in zip(once, often, strict=True):
        assert np.ptp(other.scores[0].interval) == pytest.approx(
            np.ptp(one.scores[0].interval), 0.2
        )
        assert not other.is_weak


def test_a_patient_with_scans_in_several_other_groups_counts_once():
    """Ten patients are a little better by chance, and each has scans with eight kernels."""
    spread = np.linspace(-0.15, 0.15, 10)
    alone = [(n, "alone", 0.75 + spread[n % 10]) for n in range(40)]
    repeated = [(f"r{n}", kernel, 0.81 + spread[n]) for n in range(10) for kernel in "stuvwxyz"]
    breakdown = broken_down(alone + repeated)
    assert (breakdown.comparisons, breakdown.weaknesses) == (9, [])


def test_equal_scores_show_no_weakness():
    breakdown = broken_down([(n, "ab"[n % 2], 0.7) for n in range(60)])
    assert (breakdown.comparisons, breakdown.weaknesses) == (2, [])


@pytest.mark.slow
def test_the_plot_tells_groups_with_long_names_apart():
    sites = [f"University Hospital of the Eastern Lowlands, {wing}" for wing in ("North", "South")]
    svg = plot_groups(broken_down([(n, sites[n % 2], n / 20) for n in range(20)])).svg.decode()
    assert all(f"{wing} (10)" in svg for wing in ("North", "South"))


@pytest.mark.parametrize(("level", "is_weak"), [(0.03, True), (0.008, False)])
def test_the_permutation_test_agrees_with_fishers(level, is_weak):
    """For 5 of 10 right against 10 of 10, Fisher's one-sided p-value is 0.016."""
    tallies = np.column_stack([np.arange(20) >= 5, np.ones(20)])
    assert is_mean_lower(tallies[:10], tallies[10:], level) == is_weak
    assert not is_mean_lower(tallies[10:], tallies[:10], level)


@pytest.mark.parametrize("seed", range(5))
def test_the_nodules_credits_average_to_the_cpm(seed):
    rng, outcomes = np.random.default_rng(seed), []
    for _ in range(9):
        places = [[30.0 * n, 0, 0, 8] for n in range(12)]
        found = [[*place, round(rng.random(), 1)] for place in places if rng.random() < 0.8]
        outcomes.append(match_marks(marks(*found), findings(places[: rng.integers(4)])))
    froc = Froc(outcomes)
    assert froc.credit_nodules().mean() == pytest.approx(froc.cpm())
