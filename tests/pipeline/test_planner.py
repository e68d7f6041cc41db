import shutil

import pytest

from hilum.runs.planner import index_step, make_plan
from hilum.spec.loading import load_run
from hilum.steps.index import build_index
from hilum.store import open_store
from tests.support.commands import TINY_RUN

ALL = {"preprocess", "train", "detect", "ensemble", "evaluate"}
PREPROCESSED = {"accepted": 4, "refused": 0}


def indexed(source, *changes):
    """The run, and the summaries once `index` is done."""
    run = load_run(TINY_RUN, changes, str(source))
    outline = build_index(run, index_step("id"), open_store(str(source / "no-store"))).summary
    return run, {index_step("id").key: outline.model_dump()}


def keys(source, *changes):
    run, summaries = indexed(source, *changes)
    return {step.key: step.kind for step in make_plan(run, "id", summaries.get).steps}


def kinds_redone(before, after):
    return {kind for key, kind in after.items() if key not in before}


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ("resources={processes: 4, gradientAccumulation: 2, preprocessShards: 3}", {"check"}),
        ("metadata.name=other", {"evaluate"}),
        ("detection.models.0.name=other", {"ensemble", "evaluate"}),
        ("training.learningRates=[0.5]", ALL - {"preprocess"}),
        ("training.seed=1", ALL - {"preprocess"}),
        ("split.testSubsets=[1]", ALL - {"preprocess"}),
        ("detection.sampling.minedScans=0", ALL - {"preprocess"}),
        ("detection.models.0.anchors.kind=fixed", ALL - {"preprocess"}),
        ("detection.preprocessing.lungMarginMm=9", ALL),
    ],
)
def test_a_setting_repeats_only_the_steps_that_it_affects(phantoms, change, redone):
    assert kinds_redone(keys(phantoms), keys(phantoms, change)) == redone


@pytest.mark.parametrize(("subset", "redone"), [(0, ALL - {"train"}), (1, ALL), (3, ALL)])
def test_only_labels_that_training_sees_repeat_it(own_phantoms, subset, redone):
    before = keys(own_phantoms)
    with (own_phantoms / "annotations.csv").open("a") as table:
        table.write(f"phantom-{subset}-0,0,0,0,5\n")
    assert kinds_redone(before, keys(own_phantoms)) == redone


def test_moving_the_data_repeats_only_the_report(phantoms, tmp_path):
    moved = shutil.copytree(phantoms, tmp_path / "moved", copy_function=shutil.copy)
    assert kinds_redone(keys(phantoms), keys(moved)) == {"evaluate"}


def test_steps_become_ready_in_waves(phantoms):
    run, summaries = indexed(phantoms, "split={folds: 2}", "training.learningRates=[0.1, 0.01]")
    assert [step.name for step in make_plan(run, "id", {}.get).ready] == ["index"]
    waves = []
    while ready := make_plan(run, "id", summaries.get).ready:
        waves.append([step.kind for step in ready])
        summaries |= {step.key: PREPROCESSED for step in ready}
    assert waves == [["preprocess"], ["train"] * 4, ["detect"] * 2, ["ensemble"], ["evaluate"]]


@pytest.mark.parametrize("allowed", [False, True])
def test_refusals_stop_the_plan_unless_allowed(phantoms, allowed):
    run, summaries = indexed(phantoms, f"data.allowRefused={allowed}")
    (preprocess,) = make_plan(run, "id", summaries.get).ready
    summaries[preprocess.key] = {"accepted": 3, "refused": 1, "refusal": "one is bad"}
    plan = make_plan(run, "id", summaries.get)
    assert (plan.refusal, len(plan.ready)) == ((None, 1) if allowed else ("one is bad", 0))


def test_a_plan_past_the_limit_is_refused(phantoms):
    run, summaries = indexed(phantoms)
    summaries[index_step("id").key]["steps"] *= 1000
    plan = make_plan(run, "id", summaries.get)
    assert "the limit is 3,000" in plan.refusal
    assert not plan.ready
