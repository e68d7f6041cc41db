import subprocess
import sys

import pytest

from hilum.controller import manifests
from hilum.controller.site import SiteConfig
from hilum.errors import RefusalError
from hilum.pipeline.step import Step
from hilum.settings import count_usable_cores
from hilum.spec.loading import load_run
from tests.controller.conftest import OWNER
from tests.support.commands import ROOT, TINY_RUN

SITE = SiteConfig(
    images={},
    steps={"train": {"cpus": 8, "reservedCpus": 4, "memoryGib": 16, "scratchGib": 20}},
    placement={"nodeSelector": {"site": "a"}, "priorityClassName": "low"},
    gpu_placement={"runtimeClassName": "nvidia", "tolerations": [{"key": "gpu"}]},
    data_folders=["/data/scans"],
)


def job(kind, runs_as, *changes):
    return whole_job(kind, runs_as, *changes)["spec"]


def whole_job(kind, runs_as, *changes):
    spec = load_run(TINY_RUN, ["resources={device: gpu}", *changes]).spec
    step = Step(name=kind, kind=kind, key="", image="train", runs_as=runs_as)
    return manifests.build_job(
        OWNER, spec, step.sized(spec.resources, scans=9), "uri", "image", SITE
    )


def test_training_gets_its_gpus_and_the_sites_and_the_runs_placement():
    changes = [
        "placement={nodeSelector: {run: b, site: c}, priorityClassName: high}",
        "resources.steps.train.cpus=2",
    ]
    pod = job("train", "torchrun", *changes)["template"]["spec"]
    assert (pod["runtimeClassName"], pod["priorityClassName"]) == ("nvidia", "high")
    assert pod["nodeSelector"] == {"site": "a", "run": "b"}
    assert pod["tolerations"] == [{"key": "gpu", "operator": "Equal"}]
    wanted = {
        "nvidia.com/gpu": "2",
        "cpu": "2000m",
        "memory": "16384Mi",
        "ephemeral-storage": "20480Mi",
    }
    assert pod["containers"][0]["resources"] == {"limits": wanted, "requests": wanted}


def test_a_pod_is_told_its_scratch_limit():
    for changes, gib in (([], "20.0"), (["resources.steps.train.scratchGib=3"], "3.0")):
        (container,) = job("train", "torchrun", *changes)["template"]["spec"]["containers"]
        assert {"name": "HILUM_SCRATCH_GIB", "value": gib} in container["env"]


def test_a_queued_job_asks_for_nothing_that_a_plain_queue_lacks():
    pod = job("train", "torchrun", "placement.queue=a", "resources.device=cpu")["template"]["spec"]
    assert [set(part) for part in pod["containers"][0]["resources"].values()] == [
        {"cpu", "memory"}
    ] * 2
    assert pod["volumes"][0] == {"name": "scratch", "emptyDir": {"sizeLimit": "20480Mi"}}


@pytest.mark.parametrize(
    ("kind", "runs_as", "change", "fewest"),
    [
        ("preprocess", "shards", "resources.preprocessShards=8", "1"),
        ("preprocess", "shards", "resources.preprocessShards=1", None),  # Kueue would reject it
        ("train", "torchrun", "resources.nodes=2", None),
    ],
)
def test_only_shards_may_be_admitted_in_part(kind, runs_as, change, fewest):
    metadata = whole_job(kind, runs_as, "placement.queue=a", change)["metadata"]
    assert metadata["annotations"].get(manifests.FEWEST_PODS_ANNOTATION) == fewest


def test_each_shard_of_a_prediction_gets_a_gpu():
    spec = job("predict", "inference-shards", "resources.predictShards=3")
    assert (spec["completionMode"], spec["completions"]) == ("Indexed", 3)
    assert spec["template"]["spec"]["containers"][0]["resources"]["limits"] == {
        "nvidia.com/gpu": "1"
    }


def test_preprocessing_is_indexed_and_keeps_off_the_gpus():
    spec = job("preprocess", "shards", "resources.preprocessShards=20")
    assert (spec["completionMode"], spec["completions"]) == ("Indexed", 9)
    assert "runtimeClassName" not in spec["template"]["spec"]
    assert spec["template"]["spec"]["tolerations"] == []


@pytest.mark.parametrize(
    "change",
    [
        "data.source=/etc/hilum",
        "data.source=/data/scans/../../etc",
        "data.source=/data/scans2",
        "data.source=file:///etc",
        "data.source=relative",
        "detection.models.0.startFrom=/etc/passwd",
        "detection.models.0.startFrom=etc/passwd",
    ],
)
def test_a_run_may_read_only_buckets_and_data_volumes(change):
    allowed = ["data.source=/data/scans/luna", "detection.models.0.startFrom=earlier-run"]
    SITE.refuse_other_paths(load_run(TINY_RUN, allowed).spec)
    with pytest.raises(RefusalError, match="data volume"):
        SITE.refuse_other_paths(load_run(TINY_RUN, [*allowed, change]).spec)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_cgroup_limit(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(f"{content}\n")
    assert count_usable_cores(tmp_path) == cores


def test_the_charts_definition_is_current():
    written = subprocess.check_output([sys.executable, "-m", "hilum.controller.crd"])
    assert (ROOT / "helm/hilum/templates/crd.yaml").read_bytes() == written, "run `make reference`"
