import numpy as np

from hilum.models.bundle import Bundle
from hilum.models.cards.detection import DetectionCard
from tests.support.commands import hilum_json, refusal, tiny_run


def test_each_fold_starts_from_its_own_fold(run, phantoms, store):
    frozen = "training={epochs: 1, stepsPerEpoch: 1, learningRates: 1e-9}"
    changes = ["metadata.name=warm", "split={folds: 2}", "detection.models.0.name=b", frozen]
    warm = hilum_json(
        "run", *tiny_run(phantoms, store, *changes, "detection.models.0.startFrom=tiny")
    )

    before, after = (Bundle.load(store / model["model"]).of(DetectionCard) for model in (run, warm))
    for fold, earlier in enumerate([1, 3]):  # the members called b
        assert after.card.members[fold].anchors_mm == before.card.members[earlier].anchors_mm
        weights = (
            bundle["backbone.stages.0.0.0.weight"]
            for bundle in (after.weights[fold], before.weights[earlier])
        )
        assert np.allclose(*weights, atol=1e-6)


def test_a_start_that_has_seen_the_test_patients_or_does_not_fit_is_refused(run, phantoms, store):
    def plan(*changes):
        return refusal(
            "plan",
            *tiny_run(phantoms, store, f"detection.models.0.startFrom={run['model']}", *changes),
        )

    assert "has seen test patients" in plan("split.testSubsets=[0, 1]")
    assert "no network like" in plan("detection.models.0.bins=2")
    assert "spacingMm" in plan("detection.preprocessing.spacingMm=[3, 3, 3]")
