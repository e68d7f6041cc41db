"""One model, trained on the graph cut's masks of phantoms, and then put to each of its uses."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from hilum import load_model
from hilum.datasets.phantoms import make_phantom
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.runs.planner import index_step
from hilum.spec.loading import load_run
from hilum.steps.index import build_index
from hilum.store import open_store
from hilum.store.user_files import JOURNAL_FILE
from hilum.tasks.detection.card import DetectionCard
from tests.support.chests import chest, dice
from tests.support.commands import TINY_RUN, executed, hilum_json, tiny_run
from tests.support.comparing import compared
from tests.support.in_process import (
    files_in,
    give_name,
    predict_here,
    predicted_by_command,
    run_here,
    spoilt,
)
from tests.support.seen import seen_among

SETTINGS = [
    "detection=null",
    "data.allowRefused=true",
    "split={testPatients: [chest0, broken], validationPatients: [chest1]}",
    "segmentation.masks=graph-cut",
    "segmentation.labels=[{name: left, values: [2]}, {name: right, values: [1]}]",
    "segmentation.preprocessing.sizePixels=32",
    "segmentation.models=[{name: dense, channels: [8, 16, 16], refine: true}]",
    "training={epochs: 1, stepsPerEpoch: 120, batchSize: 4, warmupSteps: 5, learningRates: [0.02]}",
    "resources.preprocessShards=1",
]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chests")
    for number, name in enumerate(["chest0", "chest1", "phantom-1-0"]):
        image = sitk.DICOMOrient(make_phantom(np.random.default_rng(number))[0], "RAS")
        sitk.WriteImage(image, folder / f"{name}.nii")
    (folder / "broken.nii").write_text("no scan")
    return folder


@pytest.fixture(scope="module")
def own_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def segmented(source, own_store):
    return hilum_json("run", *tiny_run(source, own_store, *SETTINGS))


def rows_of(table):
    with table.open() as file:
        return list(csv.DictReader(file))


def test_the_score_is_labelled_as_agreement_and_keeps_the_refused_scan(segmented):
    metrics, page = segmented["metrics"], Path(segmented["report"]).read_text()
    assert list(metrics["models"]) == ["dense", "dense+graph-cut"]
    assert (metrics["final_model"], metrics["refused_test_scans"]) == ("dense+graph-cut", 1)
    assert min(label["dice"] for label in metrics["labels"].values()) > 0.9
    assert 0.45 < metrics["dice"] < 0.5
    for text in (metrics["caveat"], page, Bundle.load(Path(segmented["model"])).card.score.caveat):
        assert "agreement" in text
    assert "HD95, mm" in page
    assert "chest0, slice" in page


def test_prediction_repeats_the_evaluation_on_the_inputs_grid(segmented, source, tmp_path):
    scan = source / "chest0.nii"
    load_model(segmented["model"]).predict_to_folder(scan, tmp_path / "model")
    hilum_json("predict", "graph-cut", scan, "--out", tmp_path / "cut")
    masks = [sitk.ReadImage(tmp_path / name / "chest0.nii.gz") for name in ("model", "cut")]
    assert all(mask.IsSameImageGeometryAs(sitk.ReadImage(scan), 1e-4, 1e-4) for mask in masks)

    found, reference = map(sitk.GetArrayFromImage, masks)
    rows = rows_of(Path(segmented["report"]).with_name("cases.csv"))
    (scored,) = [r for r in rows if (r["method"], r["scan"]) == ("dense+graph-cut", "chest0")]
    measured = np.mean([dice(found == value, reference == value) for value in (1, 2)])
    assert measured == pytest.approx(float(scored["dice"]), abs=1e-4)
    assert np.nonzero(found == 1)[2].mean() > np.nonzero(found == 2)[2].mean()  # RAS: x runs right


def test_a_run_that_trains_nothing_writes_the_masks_of_the_command(
    segmented, source, own_store, tmp_path
):
    images, model = tmp_path / "in/images", segmented["model"]
    for folder in ("a", "b"):
        (images / folder).mkdir(parents=True)
        shutil.copy(source / "chest0.nii", images / folder)
    masks = predicted_by_command(model, images, tmp_path / "in/masks")
    assert sorted(masks) == ["a/chest0.nii.gz", "b/chest0.nii.gz"]
    blind = predict_here(model, images, own_store)
    assert (blind.metrics, files_in(blind.predictions)) == (None, masks)

    (tmp_path / "in/masks" / JOURNAL_FILE).unlink()  # or they would be known as predictions
    scored = predict_here(model, tmp_path / "in", own_store)  # against its own masks
    assert (scored.metrics["dice"], scored.metrics["scans"]) == (1, 2)
    assert files_in(scored.predictions) == predicted_by_command(
        model, tmp_path / "in", tmp_path / "out"
    )
    assert "Patient a, slice" in Path(scored.report).read_text()
    assert compared(own_store, *[f"predict/{scored.id}"] * 2).b == 1


def test_two_methods_of_a_run_are_compared_with_the_scores_that_it_reports(segmented, own_store):
    methods = segmented["metrics"]["models"]
    result = compared(own_store, *(f"tiny/{segmented['id']}:{method}" for method in methods))
    assert [result.a, result.b] == pytest.approx([method["dice"] for method in methods.values()])
    assert segmented["metrics"]["caveat"] in result.caveats


def test_a_segmenter_is_compared_on_the_runs_own_masks(segmented, source, own_store, tmp_path):
    give_name(own_store, "lungs", spoilt(segmented["model"], tmp_path / "m.safetensors"))
    gate = "promotion={name: lungs, judgeBy: difference, minPatients: 1}"
    decision = run_here(source, own_store, *SETTINGS, gate).promotion
    assert (decision.outcome, decision.comparison["cases"]) == ("Promoted", 1)
    assert decision.comparison["b"] == pytest.approx(2 * segmented["metrics"]["dice"])
    with pytest.raises(RefusalError, match="cannot be compared"):
        run_here(source, own_store, *SETTINGS, gate, "segmentation.labels=[]")


def test_a_detector_carries_its_lung_model_and_whom_that_has_seen(
    segmented, phantoms, own_store, tmp_path
):
    model = shutil.copy(segmented["model"], tmp_path)
    changes = [f"detection.preprocessing.lungMask={model}", "training.epochs=1"]
    run = hilum_json("run", *tiny_run(phantoms, own_store, *changes, SETTINGS[-1]))
    assert executed(run)[:3] == ["index", "preprocess", "mask"]
    page = Path(run["report"]).read_text()
    assert "whole scan is searched" not in page
    assert "outside the search region" not in page

    Path(model).unlink()
    bundle = Bundle.load(Path(run["model"]))
    assert seen_among(bundle.of(DetectionCard).card.members[0], ["chest1"])
    load_model(run["model"]).predict_to_folder(phantoms / "subset0", tmp_path)
    (tested,) = (own_store / "steps/ensemble").rglob("detections.csv")
    scores = [
        [float(r["probability"]) for r in rows_of(t)] for t in (tested, tmp_path / tested.name)
    ]
    assert scores[0]
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)

    applied = predict_here(run["model"], phantoms / "subset0", own_store)
    assert files_in(applied.predictions)[tested.name] == (tmp_path / tested.name).read_bytes()


def test_a_detector_is_never_scored_on_whom_its_lung_model_has_seen(segmented, phantoms, tmp_path):
    changes = [f"detection.preprocessing.lungMask={segmented['model']}", "split.testSubsets=[1]"]
    run = load_run(TINY_RUN, changes, str(phantoms))
    refusal = build_index(run, index_step(""), open_store(str(tmp_path))).summary.refusal
    assert "has seen test patients" in refusal
    assert "phantom-1-0" in refusal


def test_masks_get_names_of_their_own_and_replace_no_input(tmp_path):
    pixels = np.clip(chest()[0].values[0, 40] / 6 + 200, 0, 255).astype(np.uint8)
    for name in ("a/1.png", "b/1.png", "b/2.tif", "masks/2.png"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "in" / name)
    (tmp_path / "in/3.png").write_text("no image")

    done = load_model("graph-cut").predict_to_folder([str(tmp_path / "in")], tmp_path / "out")
    assert [Path(scan.id).name for scan in done.scans if not scan.accepted] == ["3.png"]
    written = sorted(
        p.relative_to(tmp_path / "out").as_posix() for p in tmp_path.glob("out/**/*.png")
    )
    assert written == ["2.png", "a/1.png", "b/1.png"]
    assert np.unique(Image.open(tmp_path / "out/2.png")).tolist() == [0, 192, 255]
    for out in ("in", "in/masks"):
        with pytest.raises(RefusalError, match="would replace"):
            load_model("graph-cut").predict_to_folder([str(tmp_path / "in")], tmp_path / out)
