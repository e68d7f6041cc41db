from pathlib import Path

import numpy as np
import pytest
import torch

from hilum.scoring.classes import measure_reliability
from hilum.tasks.classification.fold_data import keep_lesion_slices, thin_out
from hilum.tasks.classification.nn import fitting
from hilum.tasks.classification.nn.fitting import Examples, Ridge, fit_head
from hilum.tasks.classification.nn.heads import KernelHead
from hilum.tasks.classification.nn.samples import LabelledSlice
from hilum.tasks.classification.pooling import Pooling, SliceResults


def draw(seed, signal, patients=90, slices=3, classes=3, shown=None):
    """A patient's slices are alike. Those of `shown` have the class's signal."""
    rng, scans = np.random.default_rng(seed), np.arange(patients).repeat(slices)
    labels, number = scans % classes, np.tile(np.arange(slices), patients)
    values = rng.normal(size=(patients, 12))[scans] + rng.normal(0, 0.5, (len(scans), 12))
    shows = np.isin(number, shown or range(slices))
    values[np.arange(len(scans)), labels] += signal * shows
    unmarked, everyone = np.full(len(scans), np.nan), np.ones(len(scans), bool)
    examples = Examples(labels, scans, scans, unmarked, everyone, by_scan=bool(shown))
    return (50 + values * np.geomspace(1, 20, 12)).astype(np.float32), examples


def predict(fitted, values):
    head = KernelHead(fitted.weights, torch.device("cpu"))
    return head.compute_logits_from(torch.tensor(values)).softmax(dim=1).double().numpy()


def test_left_out_scores_are_those_of_fits_without_the_patient():
    rng = np.random.default_rng(0)
    design, targets, patients = (
        rng.normal(size=(12, 5)),
        rng.normal(size=(12, 2)),
        np.arange(12) % 4,
    )
    found = Ridge(torch.tensor(design), torch.tensor(design.T @ design), 0.5, patients)
    rest = design[patients != 1]
    weight = np.linalg.solve(rest.T @ rest + 0.5 * np.eye(5), rest.T @ targets[patients != 1])
    np.testing.assert_allclose(found.predict_left_out(targets)[1::4], design[1::4] @ weight)


@pytest.mark.parametrize("centres", [2000, 60])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_head_tells_signal_from_patients_that_it_could_learn_by_heart(
    classes, centres, monkeypatch
):
    monkeypatch.setattr(fitting, "MOST_CENTRES", centres)
    values, examples = draw(0, 6, classes=classes)
    fitted, (new, truth) = fit_head([values], examples), draw(1, 6, classes=classes)
    assert fitted.score > 0.85
    assert np.mean(predict(fitted, new).argmax(axis=1) == truth.labels) > 0.97
    noise = fit_head([draw(0, 0, classes=classes)[0]], examples)
    assert noise.score == pytest.approx(1 / classes, abs=0.03)


def test_probabilities_hold_for_new_patients():
    values, examples = draw(0, 1.5, patients=200)
    new, truth = draw(1, 1.5, patients=1500)
    reliability = measure_reliability(predict(fit_head([values], examples), new), truth.labels)
    assert len(reliability.counts) > 4
    assert reliability.error < 0.05


def test_only_validation_patients_calibrate_layers_that_have_learnt_the_others():
    values, examples = draw(0, 0)
    is_validation = examples.patients >= 60
    values[~is_validation] = draw(0, 6)[0][~is_validation]
    fitted = fit_head([values], Examples(**vars(examples) | {"is_validation": is_validation}))
    assert predict(fitted, draw(1, 0)[0]).max(axis=1).mean() < 0.5


def test_far_features_are_unfamiliar_and_new_patients_are_not():
    values, examples = draw(0, 3)
    head = KernelHead(fit_head([values], examples).weights, torch.device("cpu"))
    new = torch.tensor(draw(1, 3)[0])
    assert head.find_unfamiliar_from(new, torch.ones(len(new))).float().mean() <= 0.02
    assert head.find_unfamiliar_from(new + 10, torch.ones(len(new))).all()


def test_marked_slices_teach_the_class_and_the_others_none():
    values, examples = draw(0, 6, patients=40, slices=10, classes=2, shown=[4])
    marks = (np.arange(400) % 10 == 4).astype(float)
    fitted = fit_head([values], Examples(**vars(examples) | {"shows_lesion": marks}))
    new, truth = draw(1, 6, patients=40, slices=10, classes=2, shown=[4])
    true = predict(fitted, new)[np.arange(400), truth.labels]
    assert true[marks == 1].mean() > 0.8
    assert abs(true[marks == 0] - 0.5).mean() < 0.1


def test_rare_lesion_slices_are_not_unfamiliar(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_CENTRES", 300)

    def draw_rare(seed):
        values, examples = draw(seed, 0, patients=12, slices=150, classes=2, shown=[4])
        values[4::150] += np.random.default_rng(seed).normal(0, 5, (12, 12)) * values.std(axis=0)
        return values, examples

    values, examples = draw_rare(0)
    marked = Examples(**vars(examples) | {"shows_lesion": 1.0 * (np.arange(1800) % 150 == 4)})
    head = KernelHead(fit_head([values], marked).weights, "cpu")
    lesions = torch.tensor(draw_rare(1)[0][4::150])
    assert head.find_unfamiliar_from(lesions, torch.ones(12)).float().mean() < 0.3


def test_unfamiliar_slices_have_no_say_and_most_of_them_leave_no_label():
    pooling = Pooling(attention=[0, 0, 0], scale=1, bias=[0, 0], by_scan=True)
    sure, even = [0.9, 0.1], [0.5, 0.5]
    pooled, attention = SliceResults(np.array([sure, even, sure]), pooling).pool()
    assert (pooled.tolist(), attention.tolist()) == (pytest.approx(sure), [0.5, 0, 0.5])
    assert SliceResults(np.array([sure, even, even]), pooling).pool()[0].tolist() == even


@pytest.mark.parametrize(("by_scan", "first"), [(True, [0.5, 0.5]), (False, [0.9, 0.1])])
def test_no_slice_of_an_unfamiliar_whole_scan_keeps_a_label(by_scan, first):
    pooling = Pooling(attention=[0, 0, 0], scale=1, bias=[0, 0], by_scan=by_scan)
    rows = np.array([[0.9, 0.1], [0.5, 0.5], [0.5, 0.5]])
    assert SliceResults(rows, pooling).withhold_if_unfamiliar().probabilities[0].tolist() == first
    assert SliceResults(rows[:2], pooling).withhold_if_unfamiliar().probabilities[0, 0] == 0.9


def scan(name, label, count, marked=()):
    return [
        LabelledSlice("", Path(), n, label, name, name, n in marked if marked else None)
        for n in range(count)
    ]


def test_a_network_learns_from_marked_slices_and_from_classes_without_marks():
    others = scan("healthy", 0, 3) + scan("unread", 1, 3)
    few = keep_lesion_slices(scan("read", 1, 3, [1]) + others)
    assert [(one.scan, one.number) for one in few[:1]] == [("read", 1)]
    assert few[1:] == others
    many = [one for n in range(20) for one in scan(f"read{n}", 1, 3, [1])]
    assert "unread" not in {one.scan for one in keep_lesion_slices(many + others)}


def test_a_large_set_is_thinned_in_proportion_and_keeps_its_lesion_slices():
    slices = [one for n in range(100) for one in scan(str(n), n % 4 == 0, 200, [7, 8])]
    kept = thin_out(slices, 640)
    assert len(kept) == 640
    assert np.mean([one.label for one in kept]) == 0.25
    assert sum(one.shows_lesion for one in kept) == 2 * 20
