"""Pods to which the cluster has added a container, and Kueue's reasons."""

from dataclasses import replace
from datetime import timedelta

import pytest

from hilum.controller.diagnosis import JobView, diagnose
from hilum.controller.kueue import explain_wait
from tests.controller.conftest import NOW
from tests.controller.test_reconcile import DISRUPTED, FIRST, fail, pod

RUNNING = {"running": {}}


def ended(status, ago_s=600, **more):
    at = (NOW - timedelta(seconds=ago_s)).isoformat()
    return {"terminated": {"exitCode": status, "finishedAt": at, **more}}


def meshed(phase, step_state, sidecar_state=RUNNING, **options):
    whole = pod(phase, state=step_state, **options)
    whole["spec"]["containers"].append({"image": "mesh"})
    whole["status"]["containerStatuses"].insert(0, {"name": "mesh", "state": sidecar_state})
    return whole


def diagnosis_of(*pods, **spec):
    job = {"metadata": {"uid": "job"}, "spec": {"template": {"spec": {}}, **spec}}
    return diagnose(JobView(job, list(pods)), NOW)


@pytest.mark.parametrize(
    ("pods", "spec", "expected"),
    [
        ([meshed("Running", ended(137, reason="OOMKilled"))], {}, ("Failed", "OutOfMemory")),
        ([meshed("Running", ended(0))], {}, ("Failed", "Error")),  # as it left no result
        ([meshed("Pending", RUNNING, {"waiting": {}})], {}, ("Running", None)),
        ([meshed("Running", ended(143), conditions=[DISRUPTED])], {}, ("Waiting", None)),
        (
            [meshed("Running", ended(0)), meshed("Running", RUNNING)],
            {"completions": 2, "parallelism": 2},
            ("Running", None),
        ),
        (
            [meshed("Running", ended(0))],
            {"completions": 2, "parallelism": 1},
            ("Failed", "BlockedBySidecar"),
        ),
        (  # its sidecar may be about to end
            [meshed("Running", ended(0, ago_s=5))],
            {"completions": 2, "parallelism": 1},
            ("Waiting", None),
        ),
    ],
)
def test_the_steps_own_container_decides(pods, spec, expected):
    assert diagnosis_of(*pods, **spec)[:2] == expected


def test_a_sidecars_end_is_not_taken_for_the_steps(scene):
    both = meshed("Failed", ended(1, message="the cause"), ended(137, reason="OOMKilled"))
    step = fail(scene, both)
    assert (step.reason, step.message) == ("Error", "the cause")


def test_an_added_container_that_fails_is_named(scene):
    initial = [{"name": "vault", "state": ended(3, message="denied\n")}]
    step = fail(scene, pod("Failed", state={"waiting": {}}, initContainerStatuses=initial))
    assert step.message == "Its container vault ended with status 3. denied"


def test_a_finished_steps_job_goes_at_once_although_its_sidecar_runs(scene):
    scene.jobs[FIRST] = replace(scene.jobs[FIRST], pods=[meshed("Running", ended(0))])
    scene.summaries[scene.keys[FIRST]] = {"diverged": False}
    assert [view.step for view in scene.reconcile().remove] == [FIRST]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({}, "admitted it yet."),
        (
            {"conditions": [{"type": "Evicted", "status": "True", "message": "Preempted"}]},
            ": Preempted.",
        ),
        ({"admissionChecks": [{"name": "nodes", "state": "Pending"}]}, "check nodes is Pending."),
    ],
)
def test_kueues_reason_is_passed_on(status, words):
    assert explain_wait({"status": status}).endswith(words)
