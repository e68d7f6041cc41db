"""Each way to fail, or to wait, shows as a named reason."""

from tests.support.cluster import create_credentials, eventually
from tests.support.commands import hilum

LONG = "training={epochs: 1, stepsPerEpoch: 100000, batchSize: 4}"
FIND_THE_TRAINER = """
import os, pathlib, psutil
trainer = next(p for p in psutil.process_iter() if "worker" in p.cmdline())
"""


def step(status, name):
    return next(step for step in status["steps"] if step["name"].startswith(name))


def test_refused_input_fails_at_once(cluster):
    cluster.start("empty", source="s3://datasets/nothing")
    cluster.start("prying", source="/var/run/secrets")
    cluster.start("unsplittable", "split.testSubsets=[9]")

    status = cluster.until("empty", phase="Failed", reason="Refused")
    assert "holds no DICOM" in status["message"]
    assert step(status, "index")["failures"] == 1
    assert "data volume" in cluster.until("prying", phase="Failed", reason="Refused")["message"]
    assert "subset9" in cluster.until("unsplittable", phase="Failed", reason="Refused")["message"]
    cluster.kubectl("wait", "--for=condition=Failed", "trainingrun/empty", "--timeout=5s")


def test_one_fold_runs_out_of_memory_and_a_patch_retries_it_from_its_checkpoint(cluster):
    limits = ["resources.checkpointIntervalS=0.1"]
    limits += ["resources.maxParallelSteps=1", "resources.steps.train.memoryGib=1"]
    cluster.start(
        "hungry",
        "split={folds: 2}",
        "training={epochs: 1, stepsPerEpoch: 300, batchSize: 4}",
        *limits,
    )
    # The ballast counts against the container but towards no process, so the trainer is killed.
    overfill = """
trainer.suspend()
pathlib.Path(f"/proc/{trainer.pid}/oom_score_adj").write_text("1000")
ballast = os.memfd_create("ballast")
while trainer.is_running() and trainer.status() != psutil.STATUS_ZOMBIE:
    os.write(ballast, bytes(2**22))
"""
    cluster.python_in(cluster.training_pod("hungry"), FIND_THE_TRAINER + overfill)

    status = cluster.until("hungry", phase="Failed", reason="OutOfMemory")
    assert "memoryGib" in status["message"]
    assert step(status, "train-rfcn-fold0")["failures"] == 1
    assert step(status, "detect-rfcn-fold1")["state"] == "Done"
    assert '"training"' in hilum("logs", "hungry", "--step=train-rfcn-fold0").stdout

    more = {
        "gradientAccumulation": 2,
        "checkpointIntervalS": 60,
        "steps": {"train": {"memoryGib": 2}},
    }
    cluster.patch("hungry", {"retry": 1, "resources": more})
    cluster.until("hungry", phase="Complete")
    assert '"resumed"' in hilum("logs", "hungry", "--step=train-rfcn-fold0").stdout


def test_a_nan_loss_a_stall_and_a_full_scratch_space_are_named(cluster):
    cluster.start("nan", "training.learningRates=1e12")
    cluster.start("hung", LONG, "resources.stallTimeoutS=60")
    cluster.python_in(cluster.training_pod("hung"), FIND_THE_TRAINER + "trainer.suspend()")
    little = "resources.steps.train.scratchGib=0.05"
    cluster.start("cramped", LONG, little)
    cluster.start("in-line", LONG, little, "placement.queue=a")  # its limit is set another way

    def admit_until_it_trains():
        for job in cluster.from_run("jobs", "in-line"):
            if job["spec"]["suspend"]:
                cluster.admit(job["metadata"])
        return cluster.from_run("pods", "in-line", "train")

    eventually(admit_until_it_trains)
    for name in ("cramped", "in-line"):
        cluster.python_in(cluster.training_pod(name), "open('/tmp/a', 'wb').write(bytes(10**8))")

    status = cluster.until("nan", phase="Failed", reason="Diverged")
    assert step(status, "train")["reason"] == "Diverged"
    assert "stallTimeoutS" in cluster.until("hung", phase="Failed", reason="Stalled")["message"]
    for name in ("cramped", "in-line"):
        assert "scratchGib" in cluster.until(name, phase="Failed", reason="OutOfScratch")["message"]


def test_a_quota_and_a_missing_secret_hold_a_run_up_until_they_are_mended(cluster):
    cluster.kubectl("create", "quota", "none", "--hard=pods=0")
    cluster.kubectl("delete", "secret", "hilum-s3")
    try:
        cluster.start("held", "split.testSubsets=[9]")
        cluster.until("held", phase="Waiting", reason="QuotaExceeded")
        cluster.kubectl("delete", "quota", "none")
        assert (
            "hilum-s3" in cluster.until("held", phase="Waiting", reason="MissingSecret")["message"]
        )
    finally:
        cluster.kubectl("delete", "quota", "none", "--ignore-not-found")
        create_credentials(cluster)
    assert step(cluster.until("held", phase="Failed"), "index")["state"] == "Done"


def test_an_image_that_cannot_be_pulled_is_named(cluster):
    """Only the jobs' image is spoilt, in the controller's settings."""
    settings = cluster.get("configmap", "hilum-site")
    good = settings["data"]["site.json"]

    def restart_with(site):
        cluster.apply(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "hilum-site"},
                "data": {"site.json": site},
            }
        )
        cluster.kubectl("delete", "pods", "--selector=app.kubernetes.io/component=controller")

    restart_with(good.replace("/preprocess:", "/absent:").replace("IfNotPresent", "Never"))
    try:
        cluster.start("imageless")
        assert "/absent:" in cluster.until("imageless", reason="ImagePullFailed")["message"]
    finally:
        restart_with(good)


def test_a_lost_node_costs_no_retry(cluster):
    """A node that no kubelet stands behind takes the pod, and never confirms its end."""
    node = f"{cluster.namespace}-lost"
    room = {"cpu": "8", "memory": "8Gi", "ephemeral-storage": "8Gi", "pods": "8"}
    metadata = {"name": node, "labels": {"lost": node}}
    cluster.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room}}
    )
    try:
        there = f"placement={{nodeSelector: {{lost: {node}}}, tolerations: [{{operator: Exists}}]}}"
        cluster.start("stranded", there, "resources.retries=0", "split.testSubsets=[9]")
        (pod,) = eventually(
            lambda: [p for p in cluster.from_run("pods", "stranded") if p["spec"].get("nodeName")]
        )
        cluster.kubectl(
            "delete", "pod", pod["metadata"]["name"], "--grace-period=1", "--wait=false"
        )
        eventually(lambda: "NodeLost" in {event["reason"] for event in cluster.events("stranded")})

        cluster.patch("stranded", {"placement": None})
    finally:
        cluster.kubectl("delete", "node", node)
    cluster.kubectl(
        "delete", "pods", f"--field-selector=spec.nodeName={node}", "--force", "--wait=false"
    )
    assert step(cluster.until("stranded", phase="Failed"), "index") == {
        "name": "index",
        "state": "Done",
    }
