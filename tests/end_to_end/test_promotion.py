"""The session's run of two folds, repeated from the cache with a name at stake."""

from pathlib import Path

import pytest

from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.pipeline.results import ResultStore
from hilum.runs.registry import ModelRegistry
from hilum.store import open_store
from tests.end_to_end.conftest import TWO_BY_TWO
from tests.support.commands import hilum
from tests.support.in_process import executed_here, give_name, run_here, spoilt

LAX = ["promotion.judgeBy=difference", "promotion.minPatients=4"]


@pytest.fixture
def names(store):
    return ModelRegistry(open_store(str(store)))


@pytest.fixture
def compete(run, phantoms, store):
    def compete(name, *changes, **options):
        own = ["metadata.name=rival", f"promotion.name={name}"]
        return run_here(phantoms, store, *TWO_BY_TWO, *own, *changes, **options)

    return compete


@pytest.fixture(scope="module")
def useless(run, tmp_path_factory):
    """It also prepares scans in another way."""
    return spoilt(run["model"], tmp_path_factory.mktemp("m") / "m.safetensors", spacingMm=[4, 4, 4])


def decision(status):
    return status.promotion.outcome, status.promotion.reason


def test_the_first_model_takes_the_name_once_and_needs_nothing_to_start_from(compete, run, names):
    done = compete("first", "detection.models.0.startFrom=first")
    assert decision(done) == ("Promoted", "FirstModel")
    assert executed_here(done) == ["index", "evaluate", "promote"]
    assert names.current("first").digest == Bundle.load(Path(run["model"])).digest()

    again = compete("first")
    assert decision(again) == ("Kept", "SameModel")
    assert len(names.history("first")) == 1
    # Each fold of the name's model has answered for the patients that it was tested on.
    assert again.promotion.comparison["a"] == pytest.approx(run["metrics"]["cpm"])
    assert again.promotion.comparison["difference"] == 0


def test_a_better_model_passes_only_a_gate_that_its_patients_suffice_for(
    compete, useless, store, names
):
    give_name(store, "gated", useless)
    strict = compete("gated")
    assert decision(strict) == ("Kept", "TooFewPatients")
    assert "preprocess-current" in [step.name for step in strict.steps]
    assert decision(compete("gated", *LAX, "promotion.minGain=1")) == ("Kept", "GateFailed")
    assert len(names.history("gated")) == 1

    assert decision(compete("gated", *LAX)) == ("Promoted", "GatePassed")
    assert "The name gated moved" in hilum("status", "rival", "--store", store).stdout
    names.roll_back("gated", "")
    assert decision(compete("gated", *LAX)) == ("Kept", "RolledBack")
    assert names.current("gated").digest == Bundle.load(useless).digest()


@pytest.mark.parametrize(
    ("is_rolled_back", "expected"),
    [(False, ("Promoted", "GatePassed")), (True, ("Kept", "RolledBack"))],
)
def test_a_step_that_died_after_the_move_does_not_move_again(
    compete, useless, store, names, monkeypatch, is_rolled_back, expected
):
    give_name(store, name := f"retried-{is_rolled_back:d}", useless)

    def first_attempt(step, attempt):
        if step.name == "promote":
            with monkeypatch.context() as dying:
                dying.setattr(ResultStore, "publish", lambda *_: None)
                attempt(step)
            if is_rolled_back:
                names.roll_back(name, "")

    assert decision(compete(name, *LAX, before=first_attempt)) == expected
    moves = [move.how for move in names.history(name)]
    assert moves == ["set", "promoted", *["back"] * is_rolled_back]


def test_a_name_that_was_moved_meanwhile_stays(compete, run, useless, store, names, tmp_path):
    give_name(store, "raced", useless)
    other = spoilt(run["model"], tmp_path / "other.safetensors")

    def overtake(step, _):
        if step.name == "promote":
            give_name(store, "raced", other)

    assert decision(compete("raced", *LAX, before=overtake)) == ("Kept", "NameMoved")
    assert names.current("raced").digest == Bundle.load(other).digest()


def test_a_partial_run_never_promotes(compete, names):
    assert decision(compete("partial", *LAX, "split.onlyFolds=[0]")) == ("Kept", "PartialRun")
    assert names.current("partial") is None


def test_a_name_of_another_task_is_refused_before_any_training(useless, phantoms, store):
    give_name(store, "detector", useless)
    with pytest.raises(RefusalError, match="names a model for detection"):
        run_here(phantoms, store, "detection=null", "segmentation={}", "promotion.name=detector")
