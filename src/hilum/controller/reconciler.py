"""One pass over one run: look at the cluster and the store, reconcile, and act."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError

from hilum.controller import manifests
from hilum.controller.api import Api, ApiError, Object
from hilum.controller.diagnosis import JobView
from hilum.controller.display import LONGEST_MESSAGE, build_status_view
from hilum.controller.events import Event, derive_events
from hilum.controller.pods import get_phase, outlives_step
from hilum.controller.reconcile import Observation, reconcile
from hilum.controller.site import SiteConfig
from hilum.errors import HilumError, RefusalError
from hilum.monitoring.progress import Progress
from hilum.pipeline.results import ResultStore
from hilum.pipeline.step import Step
from hilum.runs.folder import RunFolder, run_id
from hilum.runs.planner import make_plan
from hilum.runs.status import ACTIVE, Phase, RunStatus, Usage
from hilum.spec.loading import explain_validation_error
from hilum.spec.run import TrainingRun
from hilum.store import Store
from hilum.telemetry import log

REJECTIONS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
# New progress causes a write, and each write another pass, so it is not read in every pass.
PROGRESS_EVERY_S = 10


def get_run_folder(resource: Object, store: Store) -> RunFolder:
    metadata = resource["metadata"]
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    return RunFolder(store, metadata["name"], run_id(created, metadata["uid"][:8]))


class Reconciler:
    """The reconciler of one run. All its state is a cache of what the store holds."""

    def __init__(self, resource: Object, api: Api, store: Store, site: SiteConfig) -> None:
        self._api, self._site, self._resource = api, site, resource
        self._folder, self._results = get_run_folder(resource, store), ResultStore(store)
        self._status: RunStatus | None = None
        self._shown: Object = resource.get("status", {})
        self._saved_generation = 0
        self._unfinished_keys: set[str] = set()
        self._rejections: dict[str, str] = {}
        self._progress: dict[str, Progress] = {}
        self._progress_expires = 0.0

    def reconcile_once(self, resource: Object, jobs: list[JobView], pods: list[Object]) -> bool:
        """Do one pass, and tell whether to requeue soon even if no watch reports a change."""
        self._resource = resource
        try:
            run = self._accept()
        except RefusalError as refusal:
            self.report_error("Failed", refusal)
            return False
        seen = self._observe(run, jobs, pods)
        decision = reconcile(seen)

        # The status is saved first, so that a crash can only delay what it says is done next.
        if decision.status != seen.status:
            self._folder.save_status(decision.status)
            self._status = decision.status
        rejections = {s.name: r for s in decision.start if (r := self._start(run, s, seen.status))}
        self._rejections = rejections
        self._patch_status(decision.status)
        for event in derive_events(seen.status, decision.status):
            self._emit_event(event)
        for view in decision.remove:
            self._remove(view)
        for view in seen.jobs:
            if view.spans_nodes and view not in decision.remove:
                self._api.ensure("services", manifests.build_headless_service(view.job))
        is_backing_off = any(step.not_before for step in decision.status.steps)
        has_active_pod = any(
            get_phase(pod) == "Running"
            or outlives_step(pod)
            or "deletionTimestamp" in pod["metadata"]
            for pod in pods
        )
        return bool(rejections) or is_backing_off or has_active_pod

    def report_error(self, run_phase: Phase, error: HilumError) -> None:
        """Show an error of the run as a whole, leaving its stored status as it is."""
        # Without the store, the counters go on from what was last shown.
        usage = Usage.model_validate(self._shown.get("usage", {}))
        status = self._status or RunStatus(name=self._folder.name, id=self._folder.id)
        trouble = {"phase": run_phase, "reason": error.reason, "message": str(error)}
        if run_phase == "Failed":
            usage.ended = usage.ended or datetime.now(UTC)
        if self._shown.get("reason") != error.reason:
            self._emit_event(Event("Warning", error.reason, str(error)))
        self._patch_status(status.model_copy(update=trouble | {"usage": usage}))

    def _accept(self) -> TrainingRun:
        document = {key: self._resource[key] for key in ("apiVersion", "kind", "spec")}
        try:
            metadata = {"name": self._folder.name, "namespace": self._api.namespace}
            run = TrainingRun.model_validate(document | {"metadata": metadata})
        except ValidationError as error:
            raise RefusalError(explain_validation_error(error)) from None
        self._site.refuse_system_priority(run.spec)
        if "steps" not in self._shown:  # the paths cannot change once the run is under way
            self._site.refuse_other_paths(run.spec)
            self._site.dicom.refuse_unlisted(run.spec)
        return run

    def _observe(self, run: TrainingRun, jobs: list[JobView], pods: list[Object]) -> Observation:
        """Read the store. This comes after the Jobs, so no finished Job's result is missed."""
        if self._saved_generation != self._resource["metadata"]["generation"]:
            self._folder.save_run(run, wait=False)  # a worker must not wait for `hilum gc`
            self._results = ResultStore(self._folder.store)  # which may have removed what was read
            self._saved_generation = self._resource["metadata"]["generation"]
        status = self._status = self._status or self._stored_status()
        self._unfinished_keys -= {step.key for step in status.steps if step.state in ACTIVE}
        if time.monotonic() >= self._progress_expires:
            self._progress, self._progress_expires = {}, time.monotonic() + PROGRESS_EVERY_S
        plan = make_plan(run, self._folder.id, self._summary)
        steps = {step.name: step for step in plan.remaining}
        return Observation(
            spec=run.spec,
            status=status,
            plan=plan,
            summaries=self._summary,
            store_uri=self._folder.store.uri,
            now=datetime.now(UTC),
            jobs=[self._add_reports(v, steps[v.step]) if v.step in steps else v for v in jobs],
            pods=pods,
            rejections=self._rejections,
            site=self._site,
        )

    def _stored_status(self) -> RunStatus:
        try:
            return self._folder.status()
        except FileNotFoundError:
            return RunStatus(name=self._folder.name, id=self._folder.id, images=self._site.images)

    def _summary(self, key: str) -> dict[str, Any] | None:
        """Return a step's summary. Only active steps are polled; a pod checks before it works."""
        if key in self._unfinished_keys:
            return None
        if (summary := self._results.summary(key)) is None:
            self._unfinished_keys.add(key)
        return summary

    def _add_reports(self, view: JobView, step: Step) -> JobView:
        if view.has_failed:
            attempt = step.model_copy(update={"attempt": view.attempt})
            return replace(view, failure=self._folder.failure(attempt))
        if view.has_running_pod:
            return replace(view, progress=self._read_progress(step.name))
        return view

    def _read_progress(self, step_name: str) -> Progress:
        if step_name not in self._progress:
            self._progress[step_name] = self._folder.progress(step_name)
        return self._progress[step_name]

    def _start(self, run: TrainingRun, step: Step, status: RunStatus) -> str | None:
        """Create the step's Job, and return the API server's message if it rejects it."""
        self._folder.save_step(step)
        uri, image = self._folder.step_uri(step), status.images[step.image]
        job = manifests.build_job(self._resource, run.spec, step, uri, image, self._site)
        try:
            self._api.ensure("jobs", job)
        except ApiError as error:
            if error.status not in REJECTIONS:
                raise
            return str(error)
        log.info("job ensured", run=self._folder.name, job=job["metadata"]["name"])
        return None

    def _remove(self, view: JobView) -> None:
        # A pod saves its own log, but one that was killed could not save the end of it.
        for pod in (pod["metadata"]["name"] for pod in view.pods if get_phase(pod) == "Failed"):
            if text := self._api.pod_log(pod, manifests.STEP_CONTAINER):
                self._folder.extend_log(view.step, pod, text)
        self._api.delete(f"jobs/{view.job['metadata']['name']}")

    def _patch_status(self, status: RunStatus) -> None:
        shown = build_status_view(
            status, self._resource | {"status": self._shown}, datetime.now(UTC)
        )
        if shown != self._shown:
            same_run = {
                "op": "test",
                "path": "/metadata/uid",
                "value": self._resource["metadata"]["uid"],
            }
            change = {"op": "add", "path": "/status", "value": shown}
            self._api.patch(f"trainingruns/{self._folder.name}/status", [same_run, change])
            self._shown = shown

    def _emit_event(self, event: Event) -> None:
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        body = event._asdict() | {
            "message": event.message[:LONGEST_MESSAGE],
            "metadata": {"generateName": f"{self._folder.name}-"},
            "involvedObject": manifests.build_reference(self._resource)
            | {"namespace": self._api.namespace},
            "source": {"component": "hilum"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):  # the status says the same
            self._api.create("events", body)
