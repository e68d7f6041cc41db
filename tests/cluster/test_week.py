"""From zip archives to a model on a workstation's disk, with every step a Job."""

import re
import shutil

import pytest

from hilum.datasets.findings import read_marks
from hilum.datasets.phantoms import write_phantoms
from hilum.spec.loading import load_run
from tests.support.commands import ROOT, hilum, hilum_json


def marks_in(folder):
    return read_marks("marks", (folder / "detections.csv").read_bytes(), with_sizes=True)


def test_a_users_whole_week(cluster, tmp_path, monkeypatch):
    def bring(uri, *subsets, tables=()):
        zips = [shutil.make_archive(tmp_path / name, "zip", scans, name) for name in subsets]
        assert hilum_json("import", *zips, *tables, uri, "--replace")["missing"] == []

    write_phantoms(scans := tmp_path / "scans", subsets=3, scans_per_subset=1)
    bring("s3://datasets/week", "subset0", "subset1", "subset2", tables=scans.glob("*.csv"))
    first = cluster.status(cluster.retrain("week", "monday"))
    assert first["promotion"]["reason"] == "FirstModel"

    write_phantoms(scans, subsets=4, scans_per_subset=1)
    bring("s3://datasets/week", "subset3", tables=scans.glob("*.csv"))
    second = cluster.status(name := cluster.retrain("week", "wednesday"))
    assert second["promotion"]["reason"] == "GatePassed"
    gain = second["results"][0]["score"] - first["results"][0]["score"]
    assert second["promotion"]["gain"] == pytest.approx(gain)
    assert re.search(
        rf"{name} +Complete +8/8 +CPM \S+ +Promoted", cluster.kubectl("get", "trun").stdout
    )
    assert "Promoted" in {event["reason"] for event in cluster.events(name)}

    write_phantoms(scans, subsets=6, scans_per_subset=1)
    bring("s3://datasets/new-scans", "subset4", "subset5")
    changes = ["prediction.model=weekly", "resources.device=cpu", "resources.preprocessShards=1"]
    run = load_run(ROOT / "jobs/predict.yaml", changes)
    cluster.apply(run.model_dump(mode="json", exclude_unset=True))
    status = cluster.until("predict", phase="Complete")
    assert (status["score"], status["usage"]["scans"]["accepted"]) == ("none", 2)
    assert '"shard 2 of 2"' in hilum("logs", "predict", "--step=predict").stdout

    hilum("export", "predict", tmp_path / "predicted")
    hilum("export", name, tmp_path / "trained")
    monkeypatch.setenv("HILUM_STORE", str(tmp_path / "nowhere"))
    for variable in ("HILUM_S3_CA_FILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(variable)
    model = tmp_path / "trained/model.safetensors"
    hilum("predict", model, scans / "subset4", scans / "subset5", "--out", tmp_path / "alone")
    assert not (tmp_path / "nowhere").exists()

    in_pods, alone = marks_in(tmp_path / "predicted"), marks_in(tmp_path / "alone")
    assert list(in_pods) == list(alone) == ["phantom-4-0", "phantom-5-0"]
    for scan, marks in alone.items():  # the pods have another build of torch
        assert in_pods[scan].rows() == pytest.approx(marks.rows(), abs=0.002)
