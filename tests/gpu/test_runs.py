"""Every step of every task on pretend GPUs, with two ranks."""

import multiprocessing
import os
import pickle
import sys
import uuid
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

from hilum import load_model
from hilum.datasets.phantoms import write_phantoms
from hilum.errors import RefusalError
from hilum.models.bundle import Bundle
from hilum.pipeline.failures import classify_exit
from hilum.pipeline.results import ResultStore
from hilum.spec.loading import load_run
from hilum.steps import train
from hilum.steps.__main__ import run_step
from hilum.store import open_store
from hilum.telemetry import log_to
from hilum.training import batches
from hilum.training.world import join_world
from tests.released.measuring import spec_file
from tests.released.sources import write_classification, write_segmentation
from tests.support.in_process import PREDICT_RUN, InProcessRunner

ON_GPUS = "resources={device: gpu, processes: 2, loaderWorkers: 0, preprocessShards: 1}"
BRIEF = "training={epochs: 2, stepsPerEpoch: 2, batchSize: 4, warmupSteps: 1}"
SETTINGS = {
    "detection": ["detection.preprocessing.spacingMm=[5, 5, 5]", "data.subsets=[0, 1, 2]"],
    "segmentation": [
        "segmentation.preprocessing.intensities=ct",
        "segmentation.models=[{name: a, kind: unet, channels: [4, 8]},"
        " {name: b, kind: db-unet, channels: [4, 6], refine: true}]",
        "segmentation.ensemble={members: [a, b]}",
    ],
    "classification": [
        "classification.models=[{name: a, backbone: test_resnet, weights: random},"
        " {name: b, backbone: test_resnet, weights: random, fineTune: false}]",
        "classification.ensemble.samples=16",
    ],
}
UNLABELLED = {"detection": "subset5", "segmentation": "images/p0", "classification": "down/p1"}
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def forked_ranks(cards, dtype, monkeypatch):
    """Fork the ranks, in place of torchrun, so that they inherit the cards and the imports."""
    import_module("torch._dynamo")

    def run_rank(context, rank, rendezvous):
        os.environ.update(LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE=str(context.step.processes))
        place = f"?rank={rank}&world_size={context.step.processes}"
        train.join_world = partial(join_world, rendezvous=rendezvous + place)
        cards.convolutions.clear()
        status = run_step("worker", context.folder.step_uri(context.step), context.scratch, 0)
        # Steps are tuned and validation is not. Both are in mixed precision on the rank's card.
        assert status or (f"cuda:{rank}", dtype, True) in cards.convolutions
        assert status or rank or ("cuda:0", dtype, False) in cards.convolutions
        sys.exit(status)

    def launch(context):
        rendezvous, fork = (
            f"file://{context.scratch}/{uuid.uuid4()}",
            multiprocessing.get_context("fork"),
        )
        ranks = [
            fork.Process(target=run_rank, args=(context, rank, rendezvous))
            for rank in range(context.step.processes)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(300)
            rank.kill()
        if statuses := [rank.exitcode for rank in ranks if rank.exitcode != 0]:
            raise classify_exit(statuses[0])

    def load_a_copy(samples, load=batches.DataLoader, **options):
        """Pickle what a loader gets, as Python does from version 3.14 on."""
        samples, options["collate_fn"] = pickle.loads(
            pickle.dumps((samples, options["collate_fn"]))
        )
        return load(samples, **options)

    monkeypatch.setattr(train, "torchrun", launch)
    monkeypatch.setattr(batches, "DataLoader", load_a_copy)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_phantoms(folder / "detection", subsets=9, scans_per_subset=1)
    write_segmentation(folder / "segmentation")
    write_classification(folder / "classification")
    return folder


def run_on_gpus(file, source, store, *changes):
    run = load_run(file, [ON_GPUS, *changes], str(source))
    status = InProcessRunner(run, open_store(str(store))).run()
    assert status.phase == "Complete"
    summaries = [ResultStore(open_store(str(store))).summary(step.key) for step in status.steps]
    assert not any(summary.get("diverged") for summary in summaries)
    return status


def train_on_gpus(task, source, store, *changes):
    return run_on_gpus(spec_file(task), source, store, BRIEF, *SETTINGS[task], *changes)


def list_kinds(status):
    return {step.key.split("/")[1] for step in status.steps if not step.cached}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("task", SETTINGS)
def test_a_task_trains_and_predicts(task, sources, cards, tmp_path):
    trained = train_on_gpus(task, sources / task, tmp_path)
    own_kinds = set(import_module(f"hilum.tasks.{task}.plan").VERSIONS)
    assert list_kinds(trained) >= {"check", "train", "ensemble", "evaluate", *own_kinds}

    cards.convolutions.clear()
    model = f"prediction.model={trained.model}"
    writers = ["prediction.writers=[heat-maps]"] if task == "classification" else []
    folder = sources / task / UNLABELLED[task]
    predicted = run_on_gpus(PREDICT_RUN, folder, tmp_path, model, *writers)
    assert list_kinds(predicted) >= {"predict", "collect"}
    assert {device for device, *_ in cards.convolutions} == {"cuda:0"}

    scan = min(path for path in folder.rglob("*") if path.suffix in (".png", ".mhd"))
    cards.convolutions.clear()
    load_model(trained.model, device="cuda:1").predict(scan)
    assert {device for device, *_ in cards.convolutions} == {"cuda:1"}


def write_lung_model(sources, folder):
    """Write a segmentation model that takes every pixel for lung."""
    one = [
        "segmentation.models=[{name: a, channels: [4, 8], stride: 1}]",
        "segmentation.ensemble=null",
    ]
    bundle = Bundle.load(
        Path(train_on_gpus("segmentation", sources / "segmentation", folder, *one).model)
    )
    bundle.weights[0]["head.bias"] = np.float32([-99, 99])
    bundle.save(folder / "lungs.safetensors")
    return folder / "lungs.safetensors"


def test_a_detector_streams_scans_that_a_lung_model_has_masked(
    sources, bucket, tmp_path, monkeypatch
):
    monkeypatch.setattr("hilum.worker.scans.OVERHEAD_BYTES", 10 * 2**20)  # so all weigh the same
    changes = [
        f"detection.preprocessing.lungMask={write_lung_model(sources, tmp_path)}",
        f"data.subsets={list(range(9))}",
        "detection.models=[{backbone: {layers: [1, 1], channels: 4, growth: 4}, headChannels: 4}]",
        "detection.ensemble=null",
        "promotion=null",
        "detection.sampling.minedScans=2",
        "detection.sampling.scansAtOnce=2",
        "resources.loaderWorkers=1",
        "resources.steps.train.scratchGib=0.083",  # for seven of the eight that it trains on
    ]
    events = []
    with log_to(lambda _, event: events.append(event["event"])):
        status = train_on_gpus("detection", sources / "detection", bucket, *changes)
    assert "mask" in list_kinds(status)
    assert "scans streamed" in events


def test_a_card_that_cannot_compute_stops_a_run_before_preprocessing(sources, cards, tmp_path):
    cards.faults[1] = "CUDA error: no kernel image is available for execution on the device"
    with pytest.raises(RefusalError, match=r"check-gpus: GPU 1 .* Install a build of torch"):
        train_on_gpus("detection", sources / "detection", tmp_path)
    assert [folder.name for folder in (tmp_path / "steps").iterdir()] == ["index"]
