"""The Kubernetes events that report changes in a run's status."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hilum.errors import pluralise
from hilum.runs.status import RunStatus, StepStatus


class Event(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def derive_events(before: RunStatus, after: RunStatus) -> Iterator[Event]:
    earlier = {step.name: step for step in before.steps}
    reused = 0
    for step in after.steps:
        was = earlier.get(step.name) or StepStatus(name=step.name, key=step.key)
        if step.reason and (step.reason, step.failures) != (was.reason, was.failures):
            kind: Literal["Normal", "Warning"] = "Normal" if step.reason == "Queued" else "Warning"
            yield Event(kind, step.reason, f"{step.name}: {step.message}")
        elif len(step.disruptions) > len(was.disruptions):
            yield Event("Warning", "Disrupted", f"{step.name}: a pod was evicted or preempted.")
        if step.state == was.state:
            continue
        if step.cached:
            reused += 1
        elif step.state == "Done":
            yield Event("Normal", "StepDone", f"{step.name} took {step.seconds} s.")
        elif step.state == "Running":
            yield Event("Normal", "StepRunning", f"{step.name} is running.")
    if reused:
        yield Event("Normal", "StepsCached", f"Earlier runs had done {pluralise(reused, 'step')}.")

    if before.phase == after.phase:
        return
    if after.phase == "Complete":
        if after.promotion:
            yield Event("Normal", after.promotion.outcome, after.promotion.message)
        if after.predictions:
            yield Event("Normal", "Predicted", f"{after.remark} See {after.predictions}.")
        outcome = f"The report is at {after.report}." if after.report else str(after.remark)
        yield Event("Normal", "Complete", outcome)
    elif after.phase == "Failed":
        yield Event("Warning", "Failed", f"{after.reason}: {after.message}")
    elif after.phase == "Suspended":
        yield Event("Normal", "Suspended", "It has no pods until spec.suspend is unset.")
    elif after.phase == "AwaitingReview":
        yield Event("Normal", "AwaitingReview", f"{after.message} They are at {after.review}.")
    elif before.phase in ("Suspended", "Failed"):
        yield Event("Normal", "Resumed", "It continues from its checkpoints.")
