"""A store that release 0.1.0 wrote opens whole."""

import csv
from pathlib import Path

import pytest
import SimpleITK as sitk

from hilum.curves.reading import CurveReader
from hilum.datasets.phantoms import write_phantoms
from hilum.models.bundle import Bundle
from hilum.runs.folder import RunFolder
from hilum.runs.stored_models import find_model
from hilum.store import open_store
from tests.released.measuring import TASKS, spec_file
from tests.support.commands import hilum, hilum_json
from tests.support.in_process import predict_here

RUNS = [*TASKS, "prediction"]


def test_a_stable_name_finds_its_model(pins, released_store):
    model = Bundle.load(released_store / pins["models"]["detection"])
    assert find_model("nodules", open_store(str(released_store))).digest() == model.digest()


@pytest.mark.slow
def test_its_runs_are_listed_and_survive_gc(pins, released_store, tmp_path):
    store = "--store", released_store
    hilum("gc", "--yes", *store)
    assert sorted(run["name"] for run in hilum_json("runs", *store)) == sorted(RUNS)
    for task in TASKS:
        assert hilum_json("status", task, *store)["metrics"] == pins["metrics"][task]
    for run in RUNS:
        hilum("export", run, tmp_path / run, *store)
        assert (tmp_path / run / "report.html").stat().st_size > 1000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "model", "metric"),
    [
        ("detection", "reducer", "cpm"),
        ("segmentation", "unet", "dice"),
        ("classification", "resnet", "accuracy"),
    ],
)
def test_its_scores_are_found_again_from_the_stored_results(
    task, model, metric, pins, released_store
):
    result = hilum_json("compare", f"{task}:{model}", task, "--store", released_store)
    assert result["a"] == pytest.approx(pins["metrics"][task]["models"][model][metric])
    assert result["b"] == pytest.approx(pins["metrics"][task][metric])


@pytest.mark.slow
def test_a_comparison_of_masks_speaks_of_dice_and_not_of_accuracy(released_store):
    words = hilum("compare", "segmentation:unet", "segmentation", "--store", released_store).stdout
    assert "Dice" in words
    assert "accuracy" not in words.lower()
    assert "slices" not in words


@pytest.mark.slow
def test_its_model_is_exported_without_ids(pins, released_store, tmp_path):
    assert b"phantom-1-0" in (released_store / pins["models"]["detection"]).read_bytes()
    hilum("export", "detection", tmp_path / "out", "--store", released_store)
    assert b"phantom" not in (tmp_path / "out/model.safetensors").read_bytes()


@pytest.mark.slow
def test_its_named_model_serves_a_new_run(released_store, released_sources):
    arguments = "--source", released_sources / "detection", "--store", released_store
    before = hilum_json("status", "prediction", "--store", released_store)["metrics"]
    after = hilum_json("run", spec_file("prediction"), *arguments)["metrics"]
    assert (after["scans"], after["cpm"]) == (1, pytest.approx(before["cpm"]))


def test_its_curves_and_settings_are_read(released_store):
    store = open_store(str(released_store))
    for task in TASKS:
        folder = RunFolder.find(store, task)
        trainings = [*CurveReader(folder).read_changed(folder.status())]
        assert trainings
        assert all(one.curves["loss/total"] and one.curves["validation/score"] for one in trainings)
        assert all(one.settings["model.name"] in one.step.name for one in trainings)


@pytest.mark.slow
def test_its_detector_is_told_of_a_nodule_outside_the_lungs(pins, released_store, tmp_path):
    write_phantoms(source := tmp_path / "source", subsets=1, scans_per_subset=1)
    scan = sitk.ReadImage(source / "subset0/phantom-0-0.mhd")
    x, y, z = scan.TransformIndexToPhysicalPoint((64, 88, 2))
    with (source / "annotations.csv").open("a") as table:
        table.write(f"phantom-0-0,{x},{y},{z},4.25\n")
    done = predict_here(released_store / pins["models"]["detection"], source, tmp_path / "store")
    page = Path(done.report).read_text()
    assert page.index("1 nodule lies outside the search region") < page.index('id="cpm"')
    rows = csv.DictReader(Path(done.report).with_name("nodule-scores.csv").read_text().splitlines())
    (outside,) = [row for row in rows if row["cause"] == "outside the search region"]
    assert (outside["diameter_mm"], outside["slice"], outside["result"]) == ("4.25", "3", "missed")
