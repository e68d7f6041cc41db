"""Kueue's Workloads, which say why it has not admitted a Job."""

import threading
from collections.abc import Callable

from hilum.controller.api import Api, Object
from hilum.controller.informer import Informer
from hilum.controller.pods import find_condition

GROUP = "kueue.x-k8s.io"
JOB_UID_LABEL = f"{GROUP}/job-uid"


class Workloads:
    """A cache that starts when it is first needed, as a cluster may have no Kueue."""

    def __init__(self, api: Api, wake_job: Callable[[str], None]) -> None:
        self._api, self._starting, self._is_started = api, threading.Lock(), False
        self._informer = Informer(
            api,
            "workloads",
            _get_job_uid,
            lambda workload: wake_job(_get_job_uid(workload)),
            labelSelector=JOB_UID_LABEL,
        )

    def find(self, job: Object) -> Object | None:
        """Return the Workload of a Job that waits to be admitted."""
        if not job["spec"].get("suspend"):
            return None
        with self._starting:
            if not self._is_started and self._api.discover("workloads", GROUP):
                threading.Thread(target=self._informer.follow, daemon=True).start()
                self._is_started = True
        return next(iter(self._informer.group(job["metadata"]["uid"])), None)


def explain_wait(workload: Object | None) -> str:
    if workload is None:
        return "Kueue has not taken it up. If this lasts, check that Kueue manages this namespace."
    conditions = (
        find_condition(workload, "Evicted"),
        find_condition(workload, "QuotaReserved", "False"),
    )
    causes = [condition.get("message", "") for condition in conditions if condition] or [
        f"the admission check {check['name']} is {check['state']}. {check.get('message', '')}"
        for check in workload.get("status", {}).get("admissionChecks", [])
        if check["state"] != "Ready"
    ]
    cause = "; ".join(dict.fromkeys(cause.strip(" .") for cause in causes if cause))
    return f"Kueue has not admitted it: {cause}." if cause else "Kueue has not admitted it yet."


def _get_job_uid(workload: Object) -> str:
    return str(workload["metadata"]["labels"][JOB_UID_LABEL])
