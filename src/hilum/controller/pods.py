"""Reading a step's pod, to which a service mesh or a policy may have added other containers."""

from datetime import datetime, timedelta

from hilum.controller.api import Object
from hilum.controller.manifests import STEP_CONTAINER

# A living kubelet has ended a deleted pod by then; deletionTimestamp includes the grace period.
KUBELET_PATIENCE = timedelta(seconds=15)
# Some sidecars see that the step has ended, and then end by themselves.
SIDECAR_PATIENCE = timedelta(seconds=60)
UNFINISHED = ("Pending", "Running")


def get_annotation(item: Object, key: str) -> str:
    return str(item["metadata"]["annotations"][key])


def find_condition(item: Object, kind: str, status: str = "True") -> Object | None:
    conditions = item.get("status", {}).get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def list_containers(pod: Object) -> list[Object]:
    """Return the status of each container, the step's first."""
    status = pod.get("status", {})
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    return sorted(containers, key=lambda container: container["name"] != STEP_CONTAINER)


def get_step_state(pod: Object) -> Object:
    return next((c["state"] for c in list_containers(pod) if c["name"] == STEP_CONTAINER), {})


def get_phase(pod: Object) -> str:
    """Return the phase that the pod would have without its sidecars."""
    phase, state = _get_reported_phase(pod), get_step_state(pod)
    if phase not in UNFINISHED or len(pod["spec"]["containers"]) == 1:
        return phase
    if "terminated" in state:
        return "Failed" if state["terminated"]["exitCode"] else "Succeeded"
    return "Running" if "running" in state else "Pending"


def outlives_step(pod: Object) -> bool:
    """Tell whether only a sidecar keeps the pod going, so that its Job will never end."""
    is_ending = "deletionTimestamp" in pod["metadata"] or find_condition(pod, "DisruptionTarget")
    return (
        _get_reported_phase(pod) in UNFINISHED
        and get_phase(pod) not in UNFINISHED
        and not is_ending
    )


def is_held_for_good(pod: Object, now: datetime) -> bool:
    """Tell whether a sidecar has outlived the step for so long that it will not end by itself."""
    if not outlives_step(pod):
        return False
    ended = datetime.fromisoformat(get_step_state(pod)["terminated"]["finishedAt"])
    return now > ended + SIDECAR_PATIENCE


def is_alive(pod: Object, now: datetime) -> bool:
    return get_phase(pod) in UNFINISHED and not is_lost(pod, now)


def is_lost(pod: Object, now: datetime) -> bool:
    """Tell whether a deleted pod has no kubelet to confirm it. Its Job would wait for ever."""
    deadline = pod["metadata"].get("deletionTimestamp")
    overdue = deadline and now > datetime.fromisoformat(deadline) + KUBELET_PATIENCE
    return bool(overdue) and _get_reported_phase(pod) in UNFINISHED


def _get_reported_phase(pod: Object) -> str:
    return str(pod.get("status", {}).get("phase", "Pending"))
