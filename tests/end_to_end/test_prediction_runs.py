"""Runs that train nothing, with a detector. The other tasks' tests have their own."""

import shutil
from pathlib import Path

import pytest

from hilum.datasets.phantoms import write_phantoms
from hilum.errors import RefusalError
from hilum.spec.loading import load_run
from tests.support.commands import executed, hilum, hilum_json
from tests.support.comparing import compared
from tests.support.in_process import (
    PREDICT_RUN,
    executed_here,
    files_in,
    predict_here,
    predicted_by_command,
    without_tables,
)


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """The scans that the model has seen, and one that it has not."""
    write_phantoms(folder := tmp_path_factory.mktemp("grown"), subsets=5, scans_per_subset=1)
    return folder


def test_unlabelled_scans_get_the_files_of_the_command_and_no_score(run, grown, store, tmp_path):
    source = without_tables(grown / "subset0", tmp_path / "new")
    shutil.copytree(grown / "subset1", source / "more")
    done = predict_here(f"tiny/{run['id']}", source, store)
    assert (done.phase, done.metrics) == ("Complete", None)
    written = files_in(done.predictions)
    assert written == predicted_by_command(run["model"], source, tmp_path / "out")
    assert {"findings.csv", "index.html", "phantom-1-0.mrk.json"} < written.keys()
    assert written["detections.csv"].count(b"phantom-1-0") > 0

    shown = hilum("status", "predict", "--store", store).stdout
    assert "2 of 2 scans have a result. There is no score, as the source has no labels." in shown
    assert done.predictions in shown
    assert " findings</td>" in Path(done.report).read_text()

    settings = [f"--set=prediction.model=tiny/{run['id']}", "--set=resources.predictShards=1"]
    planned = hilum_json("plan", PREDICT_RUN, "--source", source, "--store", store, *settings)
    assert executed(planned) == ["index"]


def test_cached_scans_need_no_step_of_their_own(run, grown, store, tmp_path):
    source = without_tables(grown / "subset2", tmp_path / "new")
    shutil.copytree(grown / "subset3", source / "more")
    predict_here(run["model"], source, store)
    shutil.rmtree(source / "more")
    done = predict_here(run["model"], source, store)
    assert executed_here(done) == ["index", "collect", "evaluate"]
    assert files_in(done.predictions) == predicted_by_command(run["model"], source, tmp_path / "o")


def test_only_patients_that_the_model_has_not_seen_are_scored(run, grown, store, tmp_path):
    done = predict_here(run["model"], grown, store)
    assert len(list(Path(done.predictions).glob("*.mrk.json"))) == 5
    assert "scored on 1 labelled scan. It has seen the patients of 4 more" in done.remark

    (tmp_path / "scans.csv").write_text("phantom-4-0")
    tables = [
        f"--annotations={grown}/annotations.csv",
        f"--excluded={grown}/annotations_excluded.csv",
    ]
    marks = Path(done.report).with_name("scored-detections.csv")
    scored = hilum_json("froc", marks, *tables, "--scans", tmp_path / "scans.csv")
    assert scored["true_positives"] == done.metrics["true_positives"] > 0
    assert (done.metrics["scans"], done.metrics["cpm"]) == (1, scored["cpm"])
    assert "Worst false positives" in Path(done.report).read_text()
    assert compared(store, f"predict/{done.id}", str(marks)).a == pytest.approx(scored["cpm"])

    answers = set(store.glob("steps/predict/*"))
    blind = predict_here(run["model"], grown, store, "prediction.evaluate=false")
    assert blind.metrics is None
    assert len(set(store.glob("steps/predict/*")) - answers) == 1  # the list, and no scan again
    assert executed_here(predict_here(run["model"], grown, store)) == ["index"]


def test_a_further_source_without_labels_is_predicted_and_not_scored(run, grown, store, tmp_path):
    write_phantoms(tmp_path, subsets=6, scans_per_subset=1)
    more = f"data.moreSources=[{{name: new, source: {tmp_path}/subset5}}]"
    done = predict_here(run["model"], grown, store, more)
    assert (done.remark[:6], done.metrics["scans"]) == ("6 of 6", 1)
    assert Path(done.predictions, "phantom-5-0.mrk.json").exists()


def test_a_score_can_be_insisted_on(run, phantoms, store):
    with pytest.raises(RefusalError, match="has seen every labelled patient"):
        predict_here(run["model"], phantoms, store, "prediction.evaluate=true")


def test_a_refused_scan_stops_the_run_unless_that_is_allowed(run, grown, store, tmp_path):
    source = without_tables(grown / "subset0", tmp_path / "new")
    (source / "bad.nii.gz").write_bytes(b"not a scan")
    with pytest.raises(RefusalError, match="1 of 2 scans are refused"):
        predict_here(run["model"], source, store)
    done = predict_here(run["model"], source, store, "data.allowRefused=true")
    assert done.remark.startswith("1 of 2 scans have a result.")
    assert "Refused: " in Path(done.report).read_text()


def test_a_missing_model_is_refused(phantoms, tmp_path):
    with pytest.raises(RefusalError, match=r"prediction\.model is nothing"):
        predict_here("nothing", phantoms, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("promotion.name=lungs", "remove promotion"),
        ("split.testSubsets=[0]", "remove split"),
        ("training.epochs=3", "remove training"),
        ("detection={}", "exactly one of"),
    ],
)
def test_settings_for_training_are_refused(change, message):
    with pytest.raises(RefusalError, match=message):
        load_run(PREDICT_RUN, [change])
