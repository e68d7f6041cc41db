"""The methods paragraph gives the epochs that ran, and not those that were planned."""

from types import SimpleNamespace

import pytest

from hilum.evaluation.methods import _describe_training
from hilum.spec.loading import load_run
from hilum.training.history import History, SweepEntry
from tests.support.commands import TINY_RUN


@pytest.mark.parametrize(
    ("histories", "words"),
    [
        ([History(validation_scores=[0.1, 0.2, 0.4, 0.3])], "4 epochs of 20 steps at a"),
        (
            [History(validation_scores=[0.5, 0.2])],
            "2 epochs of 20 steps (4 planned; ended by early",
        ),
        (
            [History(validation_scores=[0.5], diverged=True)],
            "1 epoch of 20 steps (4 planned; ended by d",
        ),
        ([History(validation_scores=s) for s in ([1, 0], [0, 0, 1])], "of epoch 1 to 3, by fold,"),
    ],
)
def test_a_training_is_described_as_it_went(histories, words):
    model = ["detection.models.0.stepsFactor=2", "detection.models.0.rateFactor=3"]
    spec = load_run(TINY_RUN, ["training.epochs=4", *model], "source").spec
    trainings = [SweepEntry("rfcn", "fold", 0.01, True, history) for history in histories]
    test_set = SimpleNamespace(context=SimpleNamespace(spec=spec))
    text = " ".join(_describe_training(test_set, trainings))
    assert words in text
    assert "learning rate of 0.03" in text
