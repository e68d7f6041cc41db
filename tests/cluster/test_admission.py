"""What the API server accepts, and what the chart's accounts may do."""

import json

import pytest
from pydantic import ValidationError

from hilum.spec.run import TrainingRun
from tests.support.cluster import eventually, tiny_document
from tests.support.commands import ROOT

DRY = ["--dry-run=server", "--validate=strict"]


def test_the_example_jobs_are_accepted(cluster):
    cluster.kubectl("apply", "--filename", ROOT / "jobs", *DRY)


def test_kubectl_explains_each_setting(cluster):
    explained = cluster.kubectl("explain", "trainingrun.spec.training.batchSize").stdout
    assert "summed over all processes. Default: 16." in explained


@pytest.mark.parametrize(
    ("block", "change", "message"),
    [
        ("training", {"epochs": 0}, "greater than or equal to 1"),
        ("training", {"lerningRates": [1]}, "unknown field"),
        ("resources", {"processes": 3}, "must be a multiple"),
        ("split", {"folds": 3}, "either folds"),
        ("detection", {"models": [{"seed": 1}, {"name": "rfcn"}]}, "name of its own"),
        ("detection", {"ensemble": {"members": ["rfcn", "b"]}}, "must name models"),
        ("detection", {"sampling": {"patchVoxels": [18, 16, 16]}}, "multiples"),
        ("classification", {}, "exactly one of"),
        ("prediction", {"model": "lungs"}, "trains nothing"),
        ("split", {"onlyFolds": [0]}, "onlyFolds needs folds"),
        ("data", {"moreSources": [{"name": "a", "source": "s3://a"}] * 2}, "name of its own"),
        ("data", {"source": "dicomweb://pacs"}, "give a query"),
        ("data", {"source": "dicomweb://pacs", "query": {"lastDays": 1}}, "only a prediction run"),
        ("data", {"query": {"match": {"PatientName": "A*"}}}, "cannot match PatientName"),
        ("resources", {"image": "mine"}, "unknown field"),
    ],
)
def test_a_bad_spec_is_refused_by_the_api_server_as_by_hilum(cluster, block, change, message):
    document = tiny_document()
    document["spec"][block] = document["spec"].get(block, {}) | change
    with pytest.raises(ValidationError):
        TrainingRun.model_validate(document)
    assert message in cluster.apply(document, *DRY, check=False).stderr


def test_a_run_is_pinned_but_for_its_resources_and_placement(cluster):
    cluster.start("pinned", "suspend=true")
    cluster.patch("pinned", {"resources": {"gradientAccumulation": 2}, "placement": {"queue": "a"}})
    for change in ({"training": {"epochs": 9}}, {"split": None}, {"promotion": {"name": "a"}}):
        patch = ["patch", "trun/pinned", "--type=merge", "--patch", json.dumps({"spec": change})]
        assert "cannot change" in cluster.kubectl(*patch, check=False).stderr


def test_job_pods_have_no_token_and_the_controller_no_secrets(cluster):
    cluster.start("parked", "placement.nodeSelector={nowhere: here}")
    (pod,) = eventually(lambda: cluster.from_run("pods", "parked"))
    assert {volume["name"] for volume in pod["spec"]["volumes"]} == {"scratch", "shm", "ca"}

    def may(account, *action):
        user = f"--as=system:serviceaccount:{cluster.namespace}:hilum-{account}"
        return cluster.kubectl("auth", "can-i", *action, user, check=False).returncode == 0

    assert may("controller", "create", "jobs")
    assert not may("controller", "get", "secrets")
    assert not may("controller", "create", "jobs", "--namespace=default")
    assert not may("job", "get", "pods")
    assert not may("submitter", "create", "jobs")
