"""One run, from a bucket to a bucket, suffers fault after fault and is started again each time."""

import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Timer

import numpy as np
import pytest

from hilum.datasets.manifest import RECORDS, RECORDS_FILE
from hilum.models.bundle import Bundle
from hilum.pipeline.results import ResultStore
from hilum.runs.folder import RunFolder
from hilum.runs.stored_models import find_model
from hilum.store import open_parent, open_store
from tests.support.commands import hilum, hilum_json, tiny_run
from tests.support.minio import Minio
from tests.support.programs import program
from tests.support.watched_run import Running

OUTAGE_S = 60
EACH_STEP = "resources.checkpointIntervalS=1e-9"


class ChaosTest:
    def __init__(self, minio, bucket, settings, scratch):
        self.minio, self.settings, self.scratch = minio, settings, scratch
        self.source, self.store = open_store(f"{bucket}/data"), open_store(f"{bucket}/store")
        self.started = []

    def start(self, *changes, scratch=None):
        arguments = tiny_run(self.source.uri, self.store.uri, *self.settings, *changes)
        environment = os.environ | {"HILUM_SCRATCH": str(scratch or self.scratch)}
        self.started.append(Running(*arguments, environment=environment))
        return self.started[-1]

    def keys(self, pattern):
        return [entry.key for entry in self.store.entries("steps") if re.search(pattern, entry.key)]

    def reason(self):
        return RunFolder.find(self.store, "tiny").status().reason


@pytest.fixture
def chaos(phantoms, settings, tmp_path, tmp_path_factory, monkeypatch):
    with Minio(program("minio"), tmp_path) as minio:
        bucket = minio.new_bucket(monkeypatch)
        chaos = ChaosTest(minio, bucket, settings, tmp_path_factory.mktemp("scratch"))
        for path in phantoms.rglob("*.*"):
            chaos.source.upload(path.relative_to(phantoms).as_posix(), path)
        yield chaos
        for run in chaos.started:
            run.kill_all()


def test_a_run_that_suffers_every_fault_ends_as_one_that_suffers_none(
    chaos, small_disk, request, tmp_path
):
    killed(chaos.start(), "main", "index")
    assert chaos.reason() == "OutOfMemory"
    scratch_fills_up(chaos, small_disk(1))
    a_scan_is_replaced(chaos)
    killed(chaos.start(), "supervisor", "preprocess")

    step = sigterm_loses_no_step(chaos)
    a_prepared_scan_is_cut_short(chaos)
    assert killed_in_training(chaos, "rank") == step
    assert killed_in_training(chaos, "main") > step
    clean = a_hang_a_race_and_an_outage(chaos, lambda: request.getfixturevalue("clean"))

    (run := chaos.start()).processes("main", "ensemble")
    run.runner.kill()
    run.end()
    killed(chaos.start(), "main", "evaluate")
    assert not chaos.start().end()

    survivor = hilum_json("status", "tiny", "--store", chaos.store.uri)
    assert survivor["metrics"] == clean["metrics"]
    models = find_model("tiny", chaos.store), Bundle.load(Path(clean["model"]))
    bits = [{name: w.tobytes() for name, w in model.weights[0].items()} for model in models]
    assert bits[0] == bits[1]
    assert not chaos.keys("checkpoint")
    assert not [path for path in chaos.scratch.rglob("*") if path.is_file()]
    predicts_what_was_scored(survivor["model"], chaos.source.uri_for("subset0"), tmp_path)


def killed(run, role, step):
    victim = run.processes(role, step)[0]
    time.sleep(random.uniform(0, 0.2))
    run.processes(role, step)  # to note all that must not outlive it
    victim.kill()
    assert re.match(rf"{step}\S*: It was killed", run.end())


def scratch_fills_up(chaos, disk):
    assert "preprocess: Scratch space is full" in chaos.start(scratch=disk).end()
    assert chaos.reason() == "DiskFull"
    assert not chaos.keys("prepare/.*result")


def a_scan_is_replaced(chaos):
    key, other = (f"subset{n}/phantom-{n}-0.raw" for n in (3, 2))
    original, run = chaos.source.read(key), chaos.start()
    run.wait_for("step done", step="index")
    chaos.source.write(key, chaos.source.read(other))
    assert "phantom-3-0.mhd changed after it was indexed" in run.end()
    assert chaos.reason() == "SourceChanged"
    chaos.source.write(key, original)


def sigterm_loses_no_step(chaos):
    run = chaos.start()
    done = run.wait_for("progress", activity="training")["done"]
    assert len(run.processes("rank", "train")) == 4  # two of them loaders
    run.runner.terminate()
    assert "Stopped during train" in run.end()
    assert chaos.reason() == "Stopped"
    step = run.events("checkpoint saved")[-1]["at_step"]
    assert step == run.events("progress", activity="training")[-1]["done"] >= done
    assert [event["detail"] for event in run.events("stopped")][:2] == [
        f"Stopped at step {step}."
    ] * 2
    return step


def a_prepared_scan_is_cut_short(chaos):
    """The run goes on after doing what the message says."""
    records = RECORDS.validate_json(chaos.store.read(chaos.keys(RECORDS_FILE)[0]))
    key = ResultStore(chaos.store)[records["phantom-1-0"].key].files.key("hu.npy")
    chaos.store.write(key, chaos.store.read(key)[:-2])
    message = chaos.start().end()
    assert f"{key} is missing or was altered" in message
    assert chaos.reason() == "Damaged"
    for result in re.findall(r"steps/\S+/result.json", message):
        chaos.store.delete(result)


def killed_in_training(chaos, role):
    """It may be in the middle of saving. Returns the step that it had resumed from."""
    run = chaos.start(EACH_STEP)
    run.wait_for("checkpoint saved", count=2)
    killed(run, role, "train")
    assert chaos.reason() == "OutOfMemory"
    assert len(chaos.keys("checkpoint")) in (2, 3)
    return run.events("resumed")[0]["at_step"]


def a_hang_a_race_and_an_outage(chaos, meanwhile):
    """Returns the value of `meanwhile`, which runs while the hang waits to be noticed."""
    hung = chaos.start(EACH_STEP, "resources.stallTimeoutS=60")
    hung.wait_for("checkpoint saved", count=2)
    hung.processes("rank", "train")[1].suspend()
    time.sleep(2)  # the leader may be saving one more
    saved = [event["at_step"] for event in hung.events("checkpoint saved")]

    newest = max(chaos.keys("checkpoint"))
    whole = chaos.store.read(newest)
    chaos.store.write(newest, whole[:-1] + bytes([whole[-1] ^ 1]))

    def held_once_resumed(run):
        assert run.wait_for("resumed")["at_step"] == saved[-2]
        (leader := run.processes("rank", "train")[0]).suspend()
        assert run.events("damaged checkpoint passed over", uri=chaos.store.uri_for(newest))
        return leader

    def killed_after_training(run):
        run.wait_for("step done", step="train-rfcn-holdout-0.01")
        killed(run, "main", "detect")

    racers = [chaos.start(), chaos.start()]
    with ThreadPoolExecutor() as pool:
        leaders = list(pool.map(held_once_resumed, racers))
        value = meanwhile()
        # While the racers are held: had one of them finished, this run would take its result.
        assert "no progress for 60 s" in hung.end()

        chaos.minio.kill()
        (outage := Timer(OUTAGE_S, chaos.minio.start)).start()
        try:
            for leader in leaders:
                leader.resume()
            list(pool.map(killed_after_training, racers))
        finally:
            outage.join()

    assert all(run.events("waiting for the store") for run in racers)
    assert len(chaos.keys("train/.*model.safetensors")) == 2  # both got to the end
    return value


def predicts_what_was_scored(model, scans, out):
    hilum("predict", model, scans, "--out", out)
    scored = open_parent(model)[0].read("detections.csv").decode()
    tables = [
        np.loadtxt(text.splitlines()[1:], delimiter=",", usecols=range(1, 6))
        for text in (scored, (out / "detections.csv").read_text())
    ]
    assert tables[0] == pytest.approx(tables[1], abs=0.01)
