"""Diagnosing a Job: its state, a one-word reason, and what to change."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from hilum.controller.api import Object
from hilum.controller.kueue import explain_wait
from hilum.controller.manifests import (
    ATTEMPT_ANNOTATION,
    SETTINGS_ANNOTATION,
    STEP_ANNOTATION,
    STEP_CONTAINER,
)
from hilum.controller.pods import (
    find_condition,
    get_annotation,
    get_phase,
    get_step_state,
    is_alive,
    is_held_for_good,
    is_lost,
    list_containers,
    outlives_step,
)
from hilum.errors import HilumError, pluralise
from hilum.monitoring.progress import Progress
from hilum.pipeline.failures import OUT_OF_MEMORY, PEERS_MISSING

PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
PENDING_EVENTS = {"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"}
NODE_TROUBLE = re.compile(r"Unknown|ContainerStatusUnknown|UnexpectedAdmissionError|OutOf.*")


class Diagnosis(NamedTuple):
    state: Literal["Waiting", "Running", "Disrupted", "Failed"]
    reason: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class JobView:
    job: Object
    pods: list[Object] = field(default_factory=list)
    warnings: list[Object] = field(default_factory=list)  # events on the Job and its pods
    workload: Object | None = None  # Kueue's, while the Job is suspended
    failure: HilumError | None = None  # what the step itself recorded
    progress: Progress = field(default_factory=Progress)

    @property
    def step(self) -> str:
        return get_annotation(self.job, STEP_ANNOTATION)

    @property
    def attempt(self) -> int:
        return int(get_annotation(self.job, ATTEMPT_ANNOTATION))

    @property
    def settings(self) -> str:
        return get_annotation(self.job, SETTINGS_ANNOTATION)

    @property
    def spans_nodes(self) -> bool:
        return "subdomain" in self.job["spec"]["template"]["spec"]

    @property
    def disrupted_pods(self) -> list[Object]:
        """The evicted or preempted pods. Kueue just deletes them, but so does a failing Job."""
        failing = find_condition(self.job, "FailureTarget")
        return [
            pod
            for pod in self.pods
            if find_condition(pod, "DisruptionTarget")
            or ("deletionTimestamp" in pod["metadata"] and not failing)
        ]

    @property
    def has_running_pod(self) -> bool:
        return any(get_phase(pod) == "Running" for pod in self.pods)

    @property
    def has_failed(self) -> bool:
        if any(outlives_step(pod) and get_phase(pod) == "Failed" for pod in self.pods):
            return True
        # A failed Job has no running pod, so if one shows, the news of its end is still to come.
        return bool(find_condition(self.job, "Failed")) and not self.has_running_pod


def diagnose(view: JobView, now: datetime) -> Diagnosis:
    """Diagnose a Job whose step has no result."""
    if any(is_lost(pod, now) for pod in view.pods):
        return Diagnosis("Disrupted", "NodeLost", "Its node stopped answering.")
    # The kubelet stops such a pod politely, so its Job would replace it for ever.
    for pod in filter(_is_failed_pod, view.pods):
        if re.search("ephemeral|EmptyDir", message := pod["status"].get("message", "")):
            advice = "Raise the step's scratchGib below resources.steps."
            return Diagnosis("Failed", "OutOfScratch", f"{message.strip()} {advice}")
    if view.has_failed:
        return _diagnose_failure(view)
    held = sum(map(outlives_step, view.pods))
    if find_condition(view.job, "Complete") or held >= view.job["spec"].get("completions", 1):
        return Diagnosis("Failed", "Error", "Its Job ended without a result.")
    if sum(is_held_for_good(pod, now) for pod in view.pods) >= view.job["spec"].get(
        "parallelism", 1
    ):
        return Diagnosis(
            "Failed",
            "BlockedBySidecar",
            "Sidecars keep its finished shards running, so the others cannot start. Use native "
            f"sidecars, or at most {pluralise(held, 'shard')}.",
        )
    if view.job["spec"].get("suspend"):
        return Diagnosis("Waiting", "Queued", explain_wait(view.workload))

    pending = [pod for pod in view.pods if get_phase(pod) == "Pending"]
    pending_reason = next(
        filter(None, (_find_pending_reason(pod, view.warnings) for pod in pending)), None
    )
    if view.has_running_pod:
        return Diagnosis("Running", *pending_reason[1:]) if pending_reason else Diagnosis("Running")
    refusal = _find_latest_warning(view.warnings, view.job)
    if refusal and not any(is_alive(pod, now) for pod in view.pods):
        return diagnose_rejection(refusal)
    return pending_reason or Diagnosis("Waiting")


def diagnose_rejection(message: str) -> Diagnosis:
    """Explain why the API server rejected a Job or its pod."""
    if "quota" in message:
        advice = "Wait, raise the quota, or ask for less in resources."
        return Diagnosis("Waiting", "QuotaExceeded", f"{message}. {advice}")
    return Diagnosis(
        "Waiting", "Rejected", f"{message}. Check the run's placement and the chart's values."
    )


def _diagnose_failure(view: JobView) -> Diagnosis:
    # The policy fails a Job only for a disruption. Peers that then crash are not to blame.
    stopped_together = view.spans_nodes and any(
        find_condition(pod, "DisruptionTarget") for pod in view.pods
    )
    failed = find_condition(view.job, "Failed") or {}
    if failed.get("reason") == "PodFailurePolicy" or stopped_together:
        return Diagnosis("Disrupted", "Disrupted", "One of its pods was evicted or preempted.")

    failed_pods = list(filter(_is_failed_pod, view.pods))
    states = map(get_step_state, failed_pods)
    endings = [state["terminated"] for state in states if "terminated" in state]
    if any(ending.get("reason") == "OOMKilled" for ending in endings):
        return Diagnosis("Failed", OUT_OF_MEMORY.reason, str(OUT_OF_MEMORY))
    if view.failure:
        no_fault = view.failure.reason == PEERS_MISSING
        return Diagnosis(
            "Disrupted" if no_fault else "Failed", view.failure.reason, str(view.failure)
        )
    for status in [pod["status"] for pod in failed_pods] + endings:
        if NODE_TROUBLE.fullmatch(reason := status.get("reason", "")):
            return Diagnosis(
                "Disrupted", "NodeLost", f"Its node restarted or turned it away: {reason}."
            )
    if not failed_pods:
        return Diagnosis("Disrupted", "Disrupted", "Its pod was deleted.")
    return Diagnosis("Failed", "Error", _find_last_words(failed_pods))


def _find_last_words(pods: list[Object]) -> str:
    """Return the last line that the step wrote, or else name the container that failed."""
    for container in (container for pod in pods for container in list_containers(pod)):
        if (ending := container["state"].get("terminated")) and ending["exitCode"]:
            last_line = str(ending.get("message", "")).strip().rpartition("\n")[2]
            if container["name"] == STEP_CONTAINER and last_line:
                return last_line
            status = f"ended with status {ending['exitCode']}"
            return f"Its container {container['name']} {status}. {last_line}".strip()
    return str(pods[0]["status"].get("message") or "Its pod failed.").strip().rpartition("\n")[2]


def _is_failed_pod(pod: Object) -> bool:
    return get_phase(pod) == "Failed" and not find_condition(pod, "DisruptionTarget")


def _find_pending_reason(pod: Object, warnings: list[Object]) -> Diagnosis | None:
    if unscheduled := find_condition(pod, "PodScheduled", "False"):
        cause = unscheduled.get("message", "").partition(" preemption:")[0]
        return Diagnosis(
            "Waiting", "Unschedulable", f"{cause} Wait, or change resources or placement."
        )
    waiting = [container for container in list_containers(pod) if "waiting" in container["state"]]
    # The step's container waits for the others, so their own causes come before the pod's events.
    for container in waiting:
        state, is_own = container["state"]["waiting"], container["name"] == STEP_CONTAINER
        if state.get("reason") in PULL_FAILURES:
            advice = (
                "Push it, or mend the chart's image values and create the run again."
                if is_own
                else f"The cluster added it, as the container {container['name']}."
            )
            message = f"{container['image']} cannot be pulled. {advice}"
            return Diagnosis("Waiting", "ImagePullFailed", message)
        if cause := state.get("message"):
            return _diagnose_start(cause if is_own else f"Container {container['name']}: {cause}")
    cause = _find_latest_warning(warnings, pod)
    return _diagnose_start(cause) if waiting and cause else None


def _diagnose_start(cause: str) -> Diagnosis:
    if re.search(r"secret .* not found|find key .* in Secret", cause):
        return Diagnosis("Waiting", "MissingSecret", f"{cause}. Create it in this namespace.")
    return Diagnosis("Waiting", "CannotStart", f"{cause}. Check the chart's values.")


def _find_latest_warning(warnings: list[Object], about: Object) -> str | None:
    uid = about["metadata"]["uid"]
    events = [
        w
        for w in warnings
        if w["reason"] in PENDING_EVENTS and w["involvedObject"].get("uid") == uid
    ]
    return max(events, key=lambda e: e.get("lastTimestamp") or "")["message"] if events else None
