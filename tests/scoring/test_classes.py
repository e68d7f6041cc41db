import numpy as np
import pytest
from sklearn import metrics

from hilum.scoring.classes import ClassPredictions, measure_reliability, roc_curve, score_classes


def predictions(count=60):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=count)
    return ClassPredictions(
        (rng.random((count, 3)) + 0.4 * np.eye(3)[truth]).round(1), truth, np.arange(count)
    )


def test_figures_equal_those_of_scikit_learn():
    given = predictions()
    score, called = score_classes(given, "abc"), given.probabilities.argmax(axis=1)
    assert score.confusion == metrics.confusion_matrix(given.truth, called).tolist()
    assert score.accuracy == pytest.approx(metrics.accuracy_score(given.truth, called))
    assert score.sensitivity == pytest.approx(metrics.balanced_accuracy_score(given.truth, called))
    for label, rates in enumerate(score.classes.values()):
        actual, shares = given.truth == label, given.probabilities[:, label]
        assert rates.sensitivity == pytest.approx(metrics.recall_score(actual, called == label))
        assert rates.specificity == pytest.approx(metrics.recall_score(~actual, called != label))
        assert rates.auc == pytest.approx(metrics.roc_auc_score(actual, shares))
        assert rates.auc == pytest.approx(metrics.auc(*roc_curve(shares, actual)))
        assert rates.auc_ci[0] < rates.auc < rates.auc_ci[1]


def test_more_slices_of_the_same_patients_do_not_narrow_the_interval():
    once = predictions()
    repeated = ClassPredictions(*(np.repeat(field, 10, axis=0) for field in vars(once).values()))
    assert score_classes(repeated, "abc").accuracy_ci == score_classes(once, "abc").accuracy_ci


def test_a_patient_is_judged_by_the_mean_of_their_slices():
    shares = np.array([[0.4, 0.6], [0.4, 0.6], [1, 0], [0.2, 0.8]])
    patients = ClassPredictions(shares, np.array([0, 0, 0, 1]), np.array([0, 0, 0, 1])).by_patient()
    assert patients.probabilities == pytest.approx(np.array([[0.6, 0.4], [0.2, 0.8]]))


def test_reliability_compares_stated_and_found_shares():
    probabilities = np.array([[0.95, 0.05]] * 4 + [[0.35, 0.65]] * 2)
    found = measure_reliability(probabilities, np.array([0, 0, 0, 1, 1, 1]))
    assert (found.accuracy.tolist(), found.counts.tolist()) == ([1, 0.75], [2, 4])
    assert found.error == pytest.approx((2 * 0.35 + 4 * 0.2) / 6)
    assert measure_reliability(np.empty((0, 2)), np.empty(0, int)).error is None
