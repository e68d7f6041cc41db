"""What the chart renders, in Helm 3 and 4, and what the API server says to it."""

import json

import pytest
from ruamel.yaml import YAML

from tests.support.cluster import CHART, tiny_document
from tests.support.commands import ROOT

EXAMPLE = ["--values", ROOT / "deploy/values-gpu.yaml"]
NO_SECRET = "--set=store.credentialsSecret="


@pytest.fixture(params=[3, 4])
def helm(request):
    return request.getfixturevalue("helm4") if request.param == 4 else "helm"


@pytest.fixture
def render(cluster, helm):
    def run(*options, release="other", values=None):
        options = [*EXAMPLE, "--values=-", "--set=installCRD=false", *options]
        done = cluster.call(
            helm, "template", release, CHART, *options, stdin=json.dumps(values or {})
        )
        return done.stdout

    return run


def assert_accepted(cluster, rendered, *kinds):
    """Pods are left out, as their service accounts do not exist."""
    documents = [one for one in YAML(typ="safe").load_all(rendered) if one]
    items = [
        one for one in documents if one["kind"] in kinds or not (kinds or one["kind"] == "Pod")
    ]
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    assert (
        "PodSecurity" not in cluster.apply(listed, "--dry-run=server", "--validate=strict").stderr
    )
    return items


def test_the_example_values_are_accepted(cluster, helm, render):
    cluster.call(helm, "lint", "--strict", CHART, *EXAMPLE)
    assert_accepted(cluster, render())


def test_no_user_is_named_where_the_platform_assigns_one(cluster, render):
    for rendered in (render("--set=user=null"), render(values={"user": None})):
        assert "runAsUser" not in rendered
        assert_accepted(cluster, rendered)


def test_without_a_secret_the_pods_are_free_to_find_their_own_credentials(render):
    assert "AWS_" not in render(NO_SECRET)


def test_numbers_become_text_as_they_were_written(render):
    numbers = {"images": {"tag": 20270101}, "jobs": {"env": {"NCCL_BUFFSIZE": 4194304}}}
    options = ["--set=images.tag=20270101", "--set=jobs.env.NCCL_BUFFSIZE=4194304"]
    for rendered in (render(*options), render(values=numbers)):
        assert "hilum/controller:20270101\n" in rendered
        assert '{name: "NCCL_BUFFSIZE", value: "4194304"}' in rendered


def test_the_longest_names_fit_and_stay_distinct(cluster, render):
    template = {"spec": tiny_document()["spec"]}
    values = {kind: {"n" * 24: template} for kind in ("retraining", "predictions")}
    values["monitoring"] = {"scrape": "operator"}
    names = [
        one["metadata"]["name"]
        for release in ("r" * 52 + "a", "r" * 52 + "b")
        for one in assert_accepted(
            cluster, render(release=release, values=values), "CronJob", "Service"
        )
    ]
    assert len(set(names)) == len(names) > 4


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("store.urii=s3://a", "urii"),
        ("store.uri=/tmp", "does not match"),
        ("store.workloadIdentity.role=a", "at most one of"),
        ("store.caConfigMap=ca", "must start with https"),
        ("images.repository=", "Set images.repository"),
        ("jobs.steps.deliver=null", "--reset-then-reuse-values"),  # as 0.1.0's values have it
    ],
)
def test_wrong_values_fail_with_a_sentence(cluster, setting, message):
    values = [*EXAMPLE, "--set", setting]
    assert message in cluster.call("helm", "template", "a", CHART, *values, check=False).stderr
