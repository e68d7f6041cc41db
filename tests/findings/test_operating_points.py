import numpy as np
import pytest

from hilum.errors import RefusalError
from hilum.scoring.matching import match_marks
from hilum.scoring.operating_points import Thresholds, score_at_thresholds
from hilum.tasks.detection.nn.fusion import fit_votes, fuse_marks
from tests.support.findings import chest, detector
from tests.support.scans import findings, marks

NODULE = [0, 0, 0, 8]


def outcome(false_scores, hit=0.9):
    false = ([50 + 20 * n, 0, 0, 5, score] for n, score in enumerate(false_scores))
    return match_marks(marks([*NODULE, hit], *false), findings([NODULE]))


@pytest.mark.parametrize("rate", [0.25, 1, 3])
def test_a_threshold_from_few_scans_gives_its_rate_on_new_ones_on_average(rate):
    rng = np.random.default_rng(0)
    # With 20 uniform scores a scan, new scans have 20 × (1 - threshold) false positives each.
    fits = [Thresholds.fit([outcome(rng.random(20)) for _ in range(4)]) for _ in range(300)]
    assert np.mean([20 * (1 - fit.find(rate)) for fit in fits]) == pytest.approx(rate, rel=0.12)


def test_a_rate_that_the_scans_cannot_show_is_refused():
    with pytest.raises(RefusalError, match=r"2 validation scans give thresholds for 0\.5 to 16"):
        Thresholds.fit([outcome([0.3]), outcome([0.2])]).find(0.1)


def test_a_threshold_is_scored_by_what_reaches_it():
    outcomes = [outcome([0.6, 0.5, 0.1]), outcome([0.7], hit=0.4), outcome([])]
    score = score_at_thresholds(outcomes, [0.5, 0.5, 0.95], ["a", "a", "b"])
    assert (score.found, score.false_positives_per_scan, score.most_false_positives) == (1, 1, 2)
    assert [(one.marks, one.share_of_hits) for one in score.calibration] == [
        (1, 0),
        (1, 1),
        (3, 0),
        (2, 1),
    ]


def test_one_detectors_scores_are_calibrated_and_keep_their_order():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 3000)
    truth, overconfident = (1 / (1 + np.exp(-own)) for own in (logits, 3 * logits + 2))
    scans = [
        ([marks([*NODULE, score])], findings([NODULE] if rng.random() < chance else []))
        for chance, score in zip(truth, overconfident, strict=True)
    ]
    all_marks = marks(*([*NODULE, score] for score in overconfident))
    calibrated = fuse_marks([all_marks], fit_votes(scans, 1)).probabilities
    assert np.abs(calibrated - truth).max() < 0.04
    assert (np.argsort(calibrated) == np.argsort(overconfident)).all()


def test_a_user_can_choose_the_threshold_or_the_rate():
    choices = [{}, {"threshold": 0.8}, {"false_positives": 4}, {"threshold": 0}]
    assert [len(detector().predict(chest(), **one).findings) for one in choices] == [2, 1, 3, 4]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"threshold": 50}, "between 0 and 1"),
        ({"threshold": float("nan")}, "between 0 and 1"),
        ({"threshold": 0.5, "false_positives": 1}, "not both"),
        ({"false_positives": -1}, r"0\.25 to 4 false positives"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(choice, message):
    with pytest.raises(RefusalError, match=message):
        detector().predict(chest(), **choice)


def test_a_model_without_a_threshold_predicts_and_says_what_to_pass():
    model = detector(threshold=None)
    found = model.predict(chest())
    assert len(found) == 4
    with pytest.raises(RefusalError, match="Pass `threshold`"):
        len(found.findings)
    with pytest.raises(RefusalError, match="pass --threshold"):
        model.predict(chest(), false_positives=1)
    assert len(model.predict(chest(), threshold=0.5).findings) == 2
