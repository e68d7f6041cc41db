import json
import re
import subprocess
from base64 import b64encode

import numpy as np
import pytest

from hilum.datasets.phantoms import make_phantom, write_phantoms
from hilum.store import open_store
from tests.cluster.conftest import upload
from tests.support.cluster import eventually
from tests.support.commands import command_line, executed, hilum, hilum_json, tiny_run
from tests.support.label_files import write_seg_phantoms

# Enough to find nodules, so that equal metrics are not just equal zeros.
LEARNS = "training={epochs: 1, stepsPerEpoch: 200, batchSize: 8, warmupSteps: 20}"
TWO = "resources.processes=2"


def logged(name, event):
    lines = hilum("logs", name).stdout.splitlines()
    return [json.loads(line) for line in lines if f'"event": "{event}"' in line]


def test_a_run_through_pods_scores_as_it_does_locally(cluster, phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    cluster.start("plain", LEARNS, TWO)
    local = hilum_json("run", *tiny_run(phantoms, tmp_path, LEARNS, TWO))
    cluster.kubectl("wait", "--for=condition=Complete", "trainingrun/plain", "--timeout=5m")

    stored = hilum_json("status", "plain")
    assert stored["metrics"] == local["metrics"]
    assert stored["metrics"]["true_positives"] > 0
    assert cluster.status("plain")["report"] == stored["report"]
    score = f"{local['metrics']['cpm']:.3f}"
    assert re.search(rf"plain +Complete +6/6 +CPM {score}", cluster.kubectl("get", "trun").stdout)
    assert {"StepDone", "Complete"} <= {event["reason"] for event in cluster.events("plain")}

    eventually(lambda: not cluster.from_run("jobs,pods", "plain"))
    assert len(logged("plain", "validated")) == 1


def test_a_detector_trains_from_seg_files_in_a_bucket(cluster, tmp_path):
    write_seg_phantoms(tmp_path, count=4)
    upload(tmp_path, "s3://datasets/outlined")
    cluster.start("outlined", source="s3://datasets/outlined")
    cluster.until("outlined", phase="Complete")
    metrics = hilum_json("status", "outlined")["metrics"]
    nodules = make_phantom(np.random.default_rng(0))[1]
    assert metrics["true_positives"] + metrics["false_negatives"] == len(nodules)


@pytest.fixture
def record(tmp_path):
    """Starts a command. Calling what it returns gives the command's output."""
    started = []

    def record(command):
        file = tmp_path / f"output-{len(started)}"
        with file.open("w") as output:
            started.append(process := subprocess.Popen(command, stdout=output))

        def read(*, once_ended=True):
            assert not once_ended or process.wait(timeout=60) == 0
            return file.read_text()

        return read

    yield record
    for process in started:
        process.kill()


def test_a_training_survives_every_disruption_and_can_be_watched(cluster, record):
    cluster.start("hardy", "training={epochs: 1, stepsPerEpoch: 1100, batchSize: 4}")
    table = record(["kubectl", "-n", cluster.namespace, "get", "trun", "--watch"])
    watched = record(command_line("status", "hardy", "--watch"))
    followed = record(command_line("logs", "hardy", "--follow"))
    watch = ["kubectl", "-n", cluster.namespace, "get", "jobs", "--watch", "--no-headers"]
    columns = "--output=custom-columns=A:.metadata.uid,B:.metadata.annotations.hilum\\.dev/step"
    with subprocess.Popen([*watch, columns], stdout=subprocess.PIPE, text=True) as jobs:
        try:
            first = cluster.training_pod("hardy")
            cluster.evict(first)
            second = cluster.training_pod("hardy", other_than=[first])

            cluster.patch("hardy", {"suspend": True})
            cluster.until("hardy", phase="Suspended")
            eventually(lambda: not cluster.from_run("jobs,pods", "hardy"))
            cluster.patch("hardy", {"suspend": False})
            cluster.training_pod("hardy", other_than=[first, second])

            # Process 1 is deaf to signals from inside, but not to its limit on CPU time.
            kill = "import resource; resource.prlimit(1, resource.RLIMIT_CPU, (0, 0))"
            cluster.python_in("deployment/hilum-controller", kill)
            controller = ["pods", "--selector=app.kubernetes.io/component=controller"]
            eventually(lambda: '"exitCode": 137' in json.dumps(cluster.get(*controller)))

            cluster.helm_upgrade("--set-string=images.tag=2")
            assert cluster.status("hardy")["phase"] == "Running"
            status = cluster.until("hardy", phase="Complete")
        finally:
            jobs.kill()
        steps = [line.split()[1] for line in {" ".join(line.split()) for line in jobs.stdout}]

    # One Job for each step that ran after the watch began, and one more for the suspension.
    assert {step: steps.count(step) for step in steps if steps.count(step) > 1} == {
        "train-rfcn-holdout-0.01": 2
    }
    assert not any(step.get("failures") for step in status["steps"])
    assert status["usage"]["disruptions"] == 1
    resumed = [event["at_step"] for event in logged("hardy", "resumed")]
    assert resumed == [
        int(re.search(r"\d+", e["detail"])[0])
        for e in logged("hardy", "stopped")
        if "step" in e["detail"]
    ]
    assert len(resumed) == 2

    training = "train-rfcn-holdout-0.01"
    assert re.search(rf"hardy +Running +{training} +2/6 +\d+% +\d+[sm]", table(once_ended=False))
    figures = r"step (\d+)/1100, epoch 1/1, loss [\d.]+, [\d.]+ samples/s, \w+ left"
    assert re.search(rf"\[3/6\] {training}: {figures}", watched())
    assert re.search(r"running again.*: Complete\n.*CPM", watched(), re.DOTALL)
    reported = [int(step) for step in re.findall(figures, followed())]
    assert reported == sorted(set(reported))  # each line of the three pods once, and in order
    assert {1, *resumed, 1100} <= set(reported)

    pulled = [
        e["message"]
        for e in cluster.get("events")
        if e["reason"] == "Pulled" and "evaluate-hardy" in e["involvedObject"]["name"]
    ]
    assert len(pulled) == 1
    assert "evaluate:1" in pulled[0]


def test_a_training_over_two_pods_completes_even_if_one_is_evicted(cluster):
    cluster.start(
        "wide", "training={epochs: 1, stepsPerEpoch: 250, batchSize: 4}", "resources.nodes=2"
    )
    leader = cluster.training_pod("wide")
    (peer,) = {pod["metadata"]["name"] for pod in cluster.from_run("pods", "wide", "train")} - {
        leader
    }
    cluster.evict(peer)

    status = cluster.until("wide", phase="Complete")
    assert not any(step.get("failures") for step in status["steps"])
    assert len(logged("wide", "resumed")) == 2
    eventually(
        lambda: (
            [service["metadata"]["name"] for service in cluster.get("services")] == ["seaweedfs"]
        )
    )


def test_the_retraining_trigger_picks_up_new_scans_and_nothing_else(cluster, tmp_path):
    def retrain(job):
        return hilum_json("status", cluster.retrain("lungs", job))

    write_phantoms(tmp_path, subsets=4, scans_per_subset=1)
    upload(tmp_path, "s3://datasets/growing")
    first = retrain("first")
    assert executed(retrain("unchanged")) == ["index", "evaluate"]  # under its own name

    write_phantoms(tmp_path, subsets=5, scans_per_subset=1)
    upload(tmp_path, "s3://datasets/growing")
    grown = retrain("grown")
    assert [event["scan"] for event in logged(grown["name"], "prepared")] == ["phantom-4-0"]
    assert grown["model"] != first["model"]

    cluster.kubectl("delete", "trainingrun", grown["name"])
    assert open_store(grown["model"].rpartition("/")[0]).read("model.safetensors")


@pytest.fixture
def two_fake_gpus(cluster):
    node = cluster.get("nodes")[0]
    if "nvidia.com/gpu" in node["status"]["capacity"]:
        pytest.skip("this node has GPUs of its own")

    def advertise(change):
        patch = json.dumps([{"path": "/status/capacity/nvidia.com~1gpu", **change}])
        cluster.kubectl(
            "patch",
            "node",
            node["metadata"]["name"],
            "--subresource=status",
            "--type=json",
            "--patch",
            patch,
        )

    advertise({"op": "add", "value": "2"})
    yield
    advertise({"op": "remove"})


def test_two_gpus_are_scheduled_and_three_are_waited_for(cluster, two_fake_gpus):
    on_gpus = ["resources.device=gpu", "training.batchSize=6"]
    cluster.start("two", *on_gpus, TWO)
    cluster.start("three", *on_gpus, "resources.processes=3")

    # Its pod ran, and did not fall back to the CPU when the cards turned out not to be there.
    assert (
        "2 GPUs are asked for" in cluster.until("two", phase="Failed", reason="Refused")["message"]
    )
    waiting = cluster.until("three", phase="Waiting", reason="Unschedulable")
    assert "Insufficient nvidia.com/gpu" in waiting["message"]

    cluster.kubectl("delete", "trainingrun", "three")
    eventually(lambda: not cluster.from_run("jobs,pods", "three"))
    eventually(lambda: hilum_json("status", "three")["reason"] == "Deleted")


def test_helm_test_passes(cluster):
    output = cluster.call("helm", "test", "hilum", "--logs", "--timeout=8m").stdout
    assert re.search(r"Complete CPM [\d.]+ This score is synthetic", output)
    assert re.search(r"ok +Store +s3://", output)


def test_a_data_volume_is_a_source(cluster, phantoms):
    """The S3 server's own claim serves as the volume, and its pod puts the files there."""
    for path in [phantoms / "annotations.csv", *phantoms.glob("subset[01]/*")]:
        place = f"/data/plain/{path.relative_to(phantoms)}"
        write = ["sh", "-c", f"mkdir -p {place.rpartition('/')[0]} && base64 -d > {place}"]
        cluster.kubectl(
            "exec",
            "-i",
            "deployment/seaweedfs",
            "--",
            *write,
            stdin=b64encode(path.read_bytes()).decode(),
        )
    cluster.helm_upgrade(values={"dataVolumes": [{"name": "disk", "claim": "seaweedfs"}]})
    try:
        cluster.start("mounted", source="/data/disk/plain")
        assert "2 of 4 scans are refused" in cluster.until("mounted", phase="Failed")["message"]
        link = ["ln", "-s", "/tmp", "/data/plain/scratch"]  # in a step's pod, its own scratch space
        cluster.kubectl("exec", "deployment/seaweedfs", "--", *link)
        cluster.start("linked", source="/data/disk/plain")
        assert "leads out of its data volume" in cluster.until("linked", phase="Failed")["message"]
    finally:
        cluster.helm_upgrade(values={"dataVolumes": []})
