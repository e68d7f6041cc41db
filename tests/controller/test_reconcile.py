import json
from dataclasses import replace
from datetime import timedelta

import pytest

from hilum.controller.display import build_status_view
from hilum.controller.events import derive_events
from hilum.controller.reconcile import BACKOFF
from hilum.controller.site import SiteConfig
from hilum.errors import HilumError, RefusalError
from hilum.pipeline.failures import classify_error
from tests.controller.conftest import NOW, OWNER, Scene

FIRST, SECOND = "train-rfcn-fold0-0.01", "train-rfcn-fold1-0.01"
DISRUPTED = {"type": "DisruptionTarget", "status": "True"}


def pod(phase, step=FIRST, metadata=None, state=None, **status):
    return {
        "metadata": {"name": "pod", "uid": "pod", "annotations": {"hilum.dev/step": step}}
        | (metadata or {}),
        "spec": {"containers": [{"image": "image"}]},
        "status": {"phase": phase, "containerStatuses": [{"name": "step", "state": state or {}}]}
        | status,
    }


def fail(scene, *pods, failure=None, reason="BackoffLimitExceeded"):
    view = scene.jobs[FIRST]
    job = view.job | {
        "status": {"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}
    }
    scene.jobs[FIRST] = replace(view, job=job, pods=list(pods), failure=failure)
    scene.reconcile()
    scene.reconcile(NOW + BACKOFF)
    return scene.step(FIRST)


def test_a_pass_with_nothing_new_does_nothing(scene):
    scene.reconcile()
    before = scene.status
    decision = scene.reconcile(NOW + timedelta(hours=1))
    assert (decision.start, decision.remove, decision.status) == ([], [], before)


def test_a_result_starts_what_waited_for_it_and_cleans_up(scene):
    scene.summaries[scene.keys[FIRST]] = {"diverged": False}
    before = scene.status
    scene.reconcile(NOW + timedelta(seconds=7))
    assert set(scene.jobs) == {SECOND, "detect-rfcn-fold0"}
    assert [e.message for e in derive_events(before, scene.status)] == [f"{FIRST} took 7 s."]


def test_a_job_that_is_deleted_by_hand_comes_back_under_its_name(scene):
    name = scene.jobs.pop(FIRST).job["metadata"]["name"]
    scene.reconcile()
    assert scene.jobs[FIRST].job["metadata"]["name"] == name
    assert len(f"{name}-63") <= 63  # a pod's host name


def test_no_more_steps_run_than_the_cap_allows():
    scene = Scene("resources.maxParallelSteps=3", folds=10)
    assert [len(scene.reconcile().start) for _ in range(2)] == [3, 0]


class OutOfMemoryError(RuntimeError):
    """Named as torch's."""


@pytest.mark.parametrize(
    ("failed_pod", "failure", "reason"),
    [
        (
            pod("Failed", state={"terminated": {"reason": "OOMKilled", "exitCode": 1}}),
            HilumError("peer"),
            "OutOfMemory",
        ),
        (pod("Failed"), classify_error(OutOfMemoryError()), "GpuOutOfMemory"),
        (pod("Failed"), RefusalError("bad"), "Refused"),
    ],
)
def test_a_named_failure_is_not_tried_again_and_the_other_fold_goes_on(
    scene, failed_pod, failure, reason
):
    step = fail(scene, failed_pod, failure=failure)
    assert (step.state, step.reason) == ("Failed", reason)
    assert (scene.status.phase, scene.status.reason, set(scene.jobs)) == (
        "Running",
        reason,
        {SECOND},
    )


def test_an_unnamed_error_is_retried_until_the_retries_are_spent(scene):
    crashed = pod(
        "Failed", state={"terminated": {"exitCode": 1, "message": "a log\nits last line\n"}}
    )
    assert [fail(scene, crashed).state for _ in range(3)] == ["Waiting", "Waiting", "Failed"]
    assert scene.step(FIRST).message == "its last line"

    scene.changes.append("retry=1")
    assert [step.attempt for step in scene.reconcile().start] == [3]
    assert scene.step(FIRST).failures == 0


@pytest.mark.parametrize(
    ("pods", "reason"),
    [
        ([pod("Failed")], "PodFailurePolicy"),
        ([pod("Failed", conditions=[DISRUPTED])], "Other"),
        ([], "Other"),
        ([pod("Failed", reason="UnexpectedAdmissionError")], "Other"),
        ([pod("Failed", state={"terminated": {"reason": "Unknown", "exitCode": 255}})], "Other"),
    ],
)
def test_a_disruption_costs_no_retry(scene, pods, reason):
    step = fail(scene, *pods, reason=reason)
    assert (step.state, step.failures, step.attempt) == ("Waiting", 0, 1)


def test_a_pod_on_a_lost_node_is_given_up_after_its_grace_period(scene):
    stuck = pod("Running", metadata={"deletionTimestamp": NOW.isoformat()})
    scene.jobs[FIRST] = replace(scene.jobs[FIRST], pods=[stuck])
    assert scene.reconcile().start == []
    later = NOW + timedelta(minutes=1)
    assert (scene.reconcile(later).start, scene.status.reason) == ([], "NodeLost")
    assert [step.attempt for step in scene.reconcile(later + BACKOFF).start] == [1]
    assert scene.step(FIRST).failures == 0


def test_a_resumed_run_waits_for_the_pod_that_is_saving_its_checkpoint(scene):
    scene.stray_pods = [pod("Running")]
    scene.changes.append("suspend=true")
    scene.reconcile()
    assert (scene.jobs, scene.status.reason) == ({}, "Suspending")
    scene.changes.append("suspend=false")
    assert [step.name for step in scene.reconcile().start] == [SECOND]
    scene.stray_pods = []
    assert [step.name for step in scene.reconcile().start] == [FIRST]


def test_new_resources_replace_a_waiting_job_but_not_a_running_one(scene):
    scene.jobs[FIRST] = replace(scene.jobs[FIRST], pods=[pod("Running")])
    scene.changes.append("resources.steps.train.memoryGib=3")
    assert [view.step for view in scene.reconcile().remove] == [SECOND]
    (container,) = scene.jobs[SECOND].job["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"memory": "3072Mi"}


def test_mended_chart_values_replace_a_waiting_job_but_new_images_do_not(scene):
    scene.site = SiteConfig(images={"train": "newer"})
    assert scene.reconcile().remove == []
    scene.site = SiteConfig(images={}, placement={"runtimeClassName": "mended"})
    assert len(scene.reconcile().remove) == 2


def test_a_sandbox_that_cannot_start_is_named(scene):
    event = {
        "reason": "FailedCreatePodSandBox",
        "message": "no runtime",
        "involvedObject": {"uid": "pod"},
    }
    stuck = pod("Pending", state={"waiting": {"reason": "ContainerCreating"}})
    scene.jobs[FIRST] = replace(scene.jobs[FIRST], pods=[stuck], warnings=[event])
    scene.reconcile()
    assert (scene.status.phase, scene.status.reason) == ("Waiting", "CannotStart")


@pytest.mark.parametrize(
    ("phase", "holding"),
    [
        ("Running", {"Reconciling"}),
        ("Waiting", {"Reconciling"}),
        ("Suspended", {"Suspended"}),
        ("Failed", {"Failed", "Stalled"}),
        ("Complete", {"Complete", "Ready"}),
    ],
)
def test_each_phase_has_the_conditions_that_flux_and_helm_read(scene, phase, holding):
    shown = build_status_view(scene.status.model_copy(update={"phase": phase}), OWNER, NOW)
    assert {c["type"] for c in shown["conditions"] if c["status"] == "True"} == holding


def test_the_status_of_a_thousand_steps_stays_small_and_shows_the_failed():
    scene = Scene("training.learningRates=[1, 2, 3, 4, 5, 6, 7, 8, 9]", folds=100)
    scene.reconcile()
    for step in scene.status.steps[400:]:
        step.become("Failed", "Error", "long " * 9000)
    shown = build_status_view(scene.status, OWNER, NOW)
    assert shown["progress"] == "2/1004"
    assert {step["state"] for step in shown["steps"]} == {"Failed"}
    assert len(json.dumps(shown)) < 25_000
