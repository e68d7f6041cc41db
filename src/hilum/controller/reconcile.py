"""Deciding what a run does next. It is pure: the caller observes, and the caller acts."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hilum.controller.accounting import update_usage
from hilum.controller.api import Object
from hilum.controller.diagnosis import Diagnosis, JobView, diagnose, diagnose_rejection
from hilum.controller.manifests import STEP_ANNOTATION, settings_digest
from hilum.controller.pods import get_annotation, is_alive
from hilum.controller.site import SiteConfig
from hilum.errors import HilumError, RefusalError, ServerUnavailableError, StoreUnavailableError
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import Summaries
from hilum.runs.planner import RunPlan
from hilum.runs.status import ACTIVE, RunStatus, StepStatus
from hilum.spec.run import RunSpec

# A pod that outlives its step's result by this much is repeating another run's work.
TIME_TO_EXIT = timedelta(seconds=30)
# Before trying again after a fault, so that a brief one does not use up every retry.
BACKOFF = timedelta(seconds=15)
RETRYABLE_REASONS = (HilumError.reason, StoreUnavailableError.reason, ServerUnavailableError.reason)


@dataclass(frozen=True)
class Observation:
    spec: RunSpec
    status: RunStatus
    plan: RunPlan
    summaries: Summaries
    store_uri: str
    now: datetime
    site: SiteConfig
    jobs: list[JobView] = field(default_factory=list)
    pods: list[Object] = field(default_factory=list)  # also those whose Job is gone
    rejections: dict[str, str] = field(default_factory=dict)  # of Jobs, by step name


@dataclass
class Decision:
    status: RunStatus
    start: list[Step] = field(default_factory=list)
    remove: list[JobView] = field(default_factory=list)


def reconcile(seen: Observation) -> Decision:
    decision = Decision(seen.status.model_copy(deep=True))
    decision.status.follow(seen.plan, seen.now)
    _note_divergence(seen, decision.status)
    _grant_retry(seen, decision.status)
    for view in seen.jobs:
        if not _sync_job(seen, view, decision.status):
            decision.remove.append(view)
    _start_ready_steps(seen, decision)
    _update_phase(seen, decision.status)
    update_usage(decision.status, seen.plan, seen.summaries, seen.now)
    return decision


def _note_divergence(seen: Observation, status: RunStatus) -> None:
    for step in status.steps:
        if step.state == "Done" and (seen.summaries(step.key) or {}).get("diverged"):
            step.become(
                "Done",
                "Diverged",
                "The loss became NaN; only earlier epochs count. Lower the rate.",
            )


def _grant_retry(seen: Observation, status: RunStatus) -> None:
    if seen.spec.retry != status.retry:
        status.retry = seen.spec.retry
        for step in status.steps:
            if step.state == "Failed":
                step.become("Pending")
                step.failures = 0
                status.usage.retries += 1


def _sync_job(seen: Observation, view: JobView, status: RunStatus) -> bool:
    """Bring the Job's step up to date, and tell whether the Job is still wanted."""
    step = next((step for step in status.steps if step.name == view.step), None)
    if step is None or view.attempt != step.attempt:
        return False
    if step.state == "Done":
        exiting = step.finished and seen.now - step.finished < TIME_TO_EXIT
        return bool(exiting) and view.has_running_pod and not seen.spec.suspend
    if seen.spec.suspend:
        _end_attempt(step)
        return False

    diagnosis = diagnose(view, seen.now)
    _note_disruptions(step, view, diagnosis)
    if diagnosis.state in ("Disrupted", "Failed"):
        _end_attempt(step, diagnosis.reason, diagnosis.message)
        if diagnosis.state == "Failed":
            step.failures += 1
        spent = step.failures > seen.spec.resources.retries
        if diagnosis.state == "Failed" and (spent or diagnosis.reason not in RETRYABLE_REASONS):
            step.state = "Failed"
        elif diagnosis.reason != "Disrupted":
            step.not_before = seen.now + BACKOFF
            if diagnosis.state == "Failed":
                status.usage.retries += 1
        return False

    planned = next(planned for planned in seen.plan.steps if planned.name == step.name)
    stuck = diagnosis.state == "Waiting" or diagnosis.reason
    if stuck and view.settings != settings_digest(seen.spec, planned, seen.site):
        _end_attempt(step)
        return False
    step.become(diagnosis.state, diagnosis.reason, diagnosis.message)
    step.show(view.progress)
    return True


def _note_disruptions(step: StepStatus, view: JobView, diagnosis: Diagnosis) -> None:
    """Count evicted pods as they are seen, since a Job replaces them by itself."""
    attempt = f"{step.attempt}/"
    pods = [attempt + pod["metadata"]["name"] for pod in view.disrupted_pods]
    step.disruptions += [name for name in pods if name not in step.disruptions]
    if diagnosis.state == "Disrupted" and not any(d.startswith(attempt) for d in step.disruptions):
        step.disruptions.append(attempt)


def _end_attempt(step: StepStatus, reason: str | None = None, message: str | None = None) -> None:
    """Move on to the next attempt, whose Job has a new name and so need not wait for the old."""
    step.attempt += 1
    step.become("Pending", reason, message)


def _start_ready_steps(seen: Observation, decision: Decision) -> None:
    steps = {step.name: step for step in decision.status.steps}
    with_job = {view.step for view in seen.jobs if view not in decision.remove}
    # An ended attempt's pod may still be writing the checkpoint that the next must read.
    with_pod = {
        get_annotation(pod, STEP_ANNOTATION) for pod in seen.pods if is_alive(pod, seen.now)
    }
    free = seen.spec.resources.max_parallel_steps - sum(s.state in ACTIVE for s in steps.values())

    for planned in seen.plan.ready:
        step = steps[planned.name]
        if step.state == "Failed" or step.name in with_job:
            continue
        if step.not_before and seen.now >= step.not_before:
            step.not_before = None
        if seen.spec.suspend:
            step.become("Pending")
        elif step.not_before:
            continue
        elif step.name not in with_pod and (step.state in ACTIVE or free > 0):
            if step.state not in ACTIVE:
                free -= 1
            step.state, step.started = "Waiting", step.started or seen.now
            if step.name in seen.rejections:
                step.become("Waiting", *diagnose_rejection(seen.rejections[step.name])[1:])
            decision.start.append(planned.model_copy(update={"attempt": step.attempt}))


def _update_phase(seen: Observation, status: RunStatus) -> None:
    states = {step.name: step.state for step in status.steps}
    troubled = [step for step in status.steps if step.reason]
    worst = min(
        troubled, key=lambda step: (step.state != "Failed", step.state == "Done"), default=None
    )
    status.reason = worst.reason if worst else None
    status.message = f"{worst.name}: {worst.message}" if worst else None

    if seen.plan.refusal:
        status.phase, status.reason = "Failed", RefusalError.reason
        status.message = seen.plan.refusal
    elif status.settle(seen.plan, seen.summaries, seen.store_uri):
        return
    elif all(states[step.name] == "Failed" for step in seen.plan.ready):
        status.phase = "Failed"
    elif seen.spec.suspend and any(is_alive(pod, seen.now) for pod in seen.pods):
        status.phase, status.reason = "Running", "Suspending"
        status.message = "Its pods are saving checkpoints."
    elif seen.spec.suspend:
        status.phase = "Suspended"
    else:
        held_up = any(step.state == "Waiting" for step in troubled)
        status.phase = "Waiting" if held_up and "Running" not in states.values() else "Running"
