import csv
import json
import shlex
import shutil
from pathlib import Path

import pytest

from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.models.parts import select_fold
from hilum.tasks.classification.card import ClassificationCard
from tests.support.browser import opened
from tests.support.commands import executed, hilum, hilum_json, refusal, tiny_run
from tests.support.comparing import compared
from tests.support.images import TINY_CLASSIFIERS, write_planted
from tests.support.in_process import (
    files_in,
    give_name,
    predict_here,
    predicted_by_command,
    run_here,
    spoilt,
)
from tests.support.seen import seen_among

TESTED = [f"p{number}" for number in range(10)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A test image is damaged, and another has a copy among the training images."""
    folder = write_planted(tmp_path_factory.mktemp("planted"))
    (folder / "images/0.png").write_text("no image")
    shutil.copy(folder / "images/1.png", folder / "images/39.png")
    return folder


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("it's a store")


@pytest.fixture(scope="module")
def waiting(source, store):
    changes = [
        "classification.review=true",
        f"split.testPatients={TESTED}",
        "data.allowRefused=true",
    ]
    return hilum_json("run", *tiny_run(source, store, *TINY_CLASSIFIERS, *changes))


@pytest.fixture(scope="module")
def picked(waiting, store, chromium):
    """The layer that was clicked, and the words of the page's two commands."""
    file = hilum_json("review", "tiny", "--store", store, "--out", store / "page.html")["review"]
    with opened(chromium, file) as page:
        layers = [radio.get_attribute("value") for radio in page.locator("[type=radio]").all()]
        assert page.locator("tbody td img").count() == page.locator("tbody tr").count() * len(
            layers
        )
        assert "lesion masks suggest" in page.inner_text("form")
        assert "<lesion>" in page.inner_text("tbody")
        column = 3 if page.locator(":checked").get_attribute("value") == layers[2] else 2
        page.locator("tbody td img").nth(column).click()
        return layers[column], *(shlex.split(page.inner_text(id)) for id in ("#patch", "#run"))


@pytest.fixture(scope="module")
def run(picked):
    return hilum_json(*picked[2][1:])


def test_the_run_stops_for_review_and_says_how_to_go_on(waiting):
    assert (waiting["phase"], waiting["model"]) == ("AwaitingReview", None)
    assert "hilum review tiny" in waiting["message"]
    pending = [step["name"] for step in waiting["steps"] if step["state"] == "Pending"]
    assert pending == ["fuse-holdout", "ensemble", "evaluate"]


def test_the_pages_commands_fuse_the_layer_that_was_clicked(picked, run):
    layer, patch, _ = picked
    assert patch[:4] == ["kubectl", "patch", "trainingrun", "tiny"]
    assert json.loads(patch[-1]) == {"spec": {"classification": {"layers": {"a": layer}}}}
    assert executed(run) == ["index", "fuse-holdout", "ensemble", "evaluate"]

    card = Bundle.load(Path(run["model"])).of(ClassificationCard).card
    (choice,) = card.fusions[0].layers
    assert (choice.layer, choice.chosen_by) == (layer, "person")
    assert seen_among(card.members[0], [*TESTED, "p20"]) == ["p20"]


def test_the_report_counts_the_refused_image_as_wrong_and_names_the_copy(run, chromium):
    metrics = run["metrics"]
    assert (metrics["count"], metrics["refused_test_scans"], metrics["accuracy"]) == (10, 1, 0.9)
    with opened(chromium, run["report"]) as page:
        assert page.inner_text("#accuracy") == "Accuracy 0.900"
        assert page.locator("#by_patient tbody td:first-child").all_inner_texts() == [
            "a",
            "average",
            "ensemble",
        ]
        assert page.inner_text("#copies + div").split() == ["images/1.png", "images/39.png"]


def test_prediction_repeats_the_evaluation_and_draws_heat_maps(run, source, tmp_path):
    arguments = [run["model"], source / "images", "--out", tmp_path, "--heat-maps"]
    assert "0.png is damaged" in hilum("predict", *arguments, status=2).stderr

    def shares(table):
        with table.open() as file:
            return {Path(row["path"]).name: float(row["<lesion>"]) for row in csv.DictReader(file)}

    tested = shares(Path(run["report"]).with_name("predictions.csv"))
    predicted = shares(tmp_path / "predictions.csv")
    assert (len(tested), len(predicted)) == (9, 39)
    assert {name: predicted[name] for name in tested} == pytest.approx(tested, abs=1e-4)
    assert len(list((tmp_path / "heat-maps").iterdir())) == 39


def test_a_warm_start_is_refused_for_patients_that_it_has_seen(run, source, store):
    start = ["classification.models.0.startFrom=tiny", "data.allowRefused=true"]
    arguments = tiny_run(source, store, *TINY_CLASSIFIERS, *start)
    assert "has seen test patients" in refusal("plan", *arguments)
    planned = hilum_json("plan", *arguments, f"--set=split.testPatients={TESTED}")
    assert executed(planned)[:2] == ["index", "train-a-holdout-0.005"]


def test_a_run_that_trains_nothing_repeats_the_score_and_the_command(run, source, store, tmp_path):
    done = predict_here(run["model"], source, store, "data.allowRefused=true")
    table = predicted_by_command(run["model"], source / "labels.csv", tmp_path)
    assert files_in(done.predictions) == table
    for figure in ("count", "refused_test_scans", "confusion"):
        assert done.metrics[figure] == run["metrics"][figure]

    result = compared(store, f"tiny/{run['id']}:average", f"predict/{done.id}")
    assert (result.a, result.b) == (run["metrics"]["models"]["average"]["accuracy"], 0.9)
    assert (result.cases, result.verdict, result.left_out) == (10, "unclear", {})


@pytest.mark.parametrize(("folders", "count"), [(("clear", "<lesion>"), 4), (("x", "y"), None)])
def test_folders_are_labels_if_they_are_named_as_classes(
    run, source, store, tmp_path, folders, count
):
    for number in range(2, 6):
        patient = tmp_path / "in" / folders[number % 2] / f"new{number % 2}"
        patient.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / f"images/{number}.png", patient)
    done = predict_here(run["model"], tmp_path / "in", store)
    table = predicted_by_command(run["model"], tmp_path / "in", tmp_path / "out")
    assert files_in(done.predictions) == table
    assert (done.metrics and done.metrics["count"]) == count

    (tmp_path / "in" / folders[0]).rename(tmp_path / "in/other")
    if count:
        with pytest.raises(RefusalError, match="the model knows only"):
            predict_here(run["model"], tmp_path / "in", store)


def test_a_classifier_is_compared_on_the_images_that_the_current_one_reads(
    run, picked, source, store, tmp_path
):
    give_name(store, "sorter", spoilt(run["model"], tmp_path / "m.safetensors", sizePixels=32))
    changes = [f"split.testPatients={TESTED}", "data.allowRefused=true", "promotion.name=sorter"]
    changes += [f"classification.layers.a={picked[0]}", "metadata.name=rival"]
    decision = run_here(source, store, *TINY_CLASSIFIERS, *changes).promotion
    assert (decision.reason, decision.comparison["groups"]) == ("TooFewPatients", 9)
    assert decision.comparison["b"] == 1
    assert decision.comparison["a"] == 0  # with its weights gone, it finds every image unfamiliar


def test_one_fold_of_a_model_keeps_its_own_networks_and_the_lung_model(run):
    card = Bundle.load(Path(run["model"])).of(ClassificationCard).card
    for parts in (card.members, card.fusions):
        parts[:] = [parts[0].model_copy(update={"fold": fold}) for fold in ("a", "b")]
    part = select_fold(Bundle(card, ["member a", "member b", "head a", "head b", "lungs"]), "b")
    assert part.weights == ["member b", "head b", "lungs"]
    assert [one.fold for one in (*part.card.members, *part.card.fusions)] == ["b", "b"]
