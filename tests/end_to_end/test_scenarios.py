"""Runs that each need a store of their own."""

import json
from pathlib import Path

import pytest
import SimpleITK as sitk
import torch

from hilum.models.bundle import Bundle
from hilum.tasks.detection.card import DetectionCard
from tests.support.commands import (
    ROOT,
    executed,
    hilum,
    hilum_json,
    refusal,
    tiny_run,
)


def events(store, name):
    lines = hilum("logs", "tiny", "--store", store).stdout.splitlines()
    return [json.loads(line) for line in lines if f'"event": "{name}"' in line]


def test_a_sweep_survives_a_diverging_rate_and_reuses_what_it_can(phantoms, tmp_path):
    failed = hilum("run", *tiny_run(phantoms, tmp_path, "training.learningRates=1e12"), status=1)
    assert "diverged at every learning rate" in failed.stderr
    assert hilum_json("status", "tiny", "--store", tmp_path)["phase"] == "Failed"

    sweep = ["training.learningRates=[1e12, 0.03, 1e-9]", "training.stepsPerEpoch=10"]
    run = hilum_json("run", *tiny_run(phantoms, tmp_path, *sweep))
    assert executed(run)[:3] == ["index", "train-rfcn-holdout-0.03", "train-rfcn-holdout-1e-09"]
    (member,) = Bundle.load(Path(run["model"])).of(DetectionCard).card.members
    assert member.validation_score == max(event["score"] for event in events(tmp_path, "validated"))
    assert "chosen among" in Path(run["report"]).with_name("methods.txt").read_text()
    assert "diverged by step" in Path(run["report"]).read_text()


def test_a_refused_scan_fails_the_run_or_counts_as_missed(own_phantoms, tmp_path):
    store, path = tmp_path / "store", own_phantoms / "subset0/phantom-0-0.mhd"
    original = sitk.ReadImage(path)
    sitk.WriteImage(original + 1024, path)
    assert "subset0/phantom-0-0.mhd: its values" in refusal("run", *tiny_run(own_phantoms, store))
    scans = hilum_json("status", "tiny", "--store", store, "--scans")
    assert [scan["accepted"] for scan in scans] == [False, True, True, True]

    (stray := own_phantoms / "subset0/mask.nii").touch()  # it must not count as a clean scan
    metrics = hilum_json("run", *tiny_run(own_phantoms, store, "data.allowRefused=true"))["metrics"]
    assert (metrics["scans"], metrics["false_negatives"], metrics["refused_test_scans"]) == (
        1,
        5,
        1,
    )

    stray.unlink()
    sitk.WriteImage(original, path)
    mended = hilum_json("run", *tiny_run(own_phantoms, store))
    assert "train-rfcn-holdout-0.01" not in executed(mended)
    assert [event["scan"] for event in events(store, "prepared")] == ["phantom-0-0"]


def test_a_nodule_outside_its_scan_is_refused(own_phantoms, tmp_path):
    with (own_phantoms / "annotations.csv").open("a") as table:
        table.write("phantom-1-0,400,300,80,5\n")
    assert "not voxels or RAS" in refusal("run", *tiny_run(own_phantoms, tmp_path / "store"))


@pytest.mark.skipif(torch.cuda.device_count() >= 2, reason="this machine has the GPUs")
def test_a_run_without_its_gpus_fails_before_any_work(phantoms, tmp_path):
    assert "check-gpus: 2 GPUs are asked for" in refusal(
        "run", *tiny_run(phantoms, tmp_path, "resources={device: gpu}")
    )
    assert not (tmp_path / "steps/prepare").exists()


def test_the_gpu_recipes_own_network_trains(phantoms, tmp_path):
    """At its own patch size, and on GPUs if there are two."""
    changes = [
        "split={testSubsets: [0]}",
        "training={epochs: 1, stepsPerEpoch: 3, batchSize: 2, warmupSteps: 0}",
    ]
    if torch.cuda.device_count() < 2:
        changes.append("resources={device: cpu, loaderWorkers: 0, preprocessShards: 2}")
    job = [ROOT / "jobs/detection-luna16.yaml", "--source", phantoms, "--store", tmp_path]
    run = hilum_json("run", *job, *(f"--set={change}" for change in changes))

    weights, _ = Bundle.load(Path(run["model"])).of(DetectionCard).weights
    assert sum(value.size for value in weights.values()) > 4e6
    assert weights["backbone.stages.0.0.1.num_batches_tracked"] == 3
    assert weights["backbone.stages.0.0.1.bias"].any()  # it starts at zero
