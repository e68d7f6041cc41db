"""The controller's loop: watches queue a run, and a few workers reconcile the queued runs."""

import signal
import socket
import threading
import traceback
from contextlib import suppress
from datetime import UTC, datetime

from hilum.controller.api import Api, ApiError, Object
from hilum.controller.diagnosis import PENDING_EVENTS, JobView
from hilum.controller.display import build_condition_patch
from hilum.controller.election import RENEW_EVERY_S, Election
from hilum.controller.health import Health
from hilum.controller.informer import Informer
from hilum.controller.kueue import Workloads
from hilum.controller.manifests import RUN_UID_LABEL
from hilum.controller.metrics import RunCollector
from hilum.controller.reconciler import Reconciler, get_run_folder
from hilum.controller.site import SiteConfig
from hilum.controller.work_queue import WorkQueue
from hilum.errors import HilumError
from hilum.runs.folder import RunFolder
from hilum.store import Store
from hilum.telemetry import log

LEASE = "hilum"
PORT = 8080
WORKERS = 8
REQUEUE_AFTER_S = 10
RESYNC_S = 600
LONGEST_BACKOFF_S = 120
HEARTBEAT = "heartbeat"  # goes through the queue like a run, so that an idle loop shows life too


def get_uid(item: Object) -> str:
    return str(item["metadata"]["uid"])


def get_run_uid(item: Object) -> str:
    return str(item["metadata"]["labels"][RUN_UID_LABEL])


class Controller:
    def __init__(self, api: Api, store: Store, site: SiteConfig, health: Health) -> None:
        self._api, self._store, self._site, self._health = api, store, site, health
        self._queue = WorkQueue()
        self._reconcilers: dict[str, Reconciler] = {}
        self._folders: dict[str, RunFolder] = {}  # of ended runs too, which have no reconciler
        self._backoffs_s: dict[str, float] = {}

        def wake_owner(item: Object) -> None:
            self._queue.add(get_run_uid(item))

        self._runs = Informer(
            api, "trainingruns", get_uid, lambda run: self._queue.add(get_uid(run))
        )
        self._jobs = Informer(api, "jobs", get_run_uid, wake_owner, labelSelector=RUN_UID_LABEL)
        self._pods = Informer(api, "pods", get_run_uid, wake_owner, labelSelector=RUN_UID_LABEL)
        self._warnings = Informer(
            api,
            "events",
            lambda event: event["involvedObject"].get("uid", ""),
            self._wake_subject,
            fieldSelector="type=Warning,involvedObject.kind!=TrainingRun",
        )
        self._workloads = Workloads(api, self._wake_owner_of)

    def start(self) -> None:
        metrics = self._health.metrics
        metrics.registry.register(RunCollector(self._runs.list_all))
        metrics.leader.set(1)
        informers = (self._runs, self._jobs, self._pods, self._warnings)
        for informer in informers:
            threading.Thread(
                target=informer.follow, args=[metrics.watch_restarts.inc], daemon=True
            ).start()
        for _ in range(WORKERS):
            threading.Thread(target=self._work, args=[informers], daemon=True).start()
        self._queue.add(HEARTBEAT)

    def _wake_subject(self, event: Object) -> None:
        if event["reason"] in PENDING_EVENTS:
            self._wake_owner_of(event["involvedObject"].get("uid", ""))

    def _wake_owner_of(self, uid: str) -> None:
        for item in self._jobs.list_all() + self._pods.list_all():
            if get_uid(item) == uid:
                self._queue.add(get_run_uid(item))

    def _work(self, informers: tuple[Informer, ...]) -> None:
        for informer in informers:
            informer.synced.wait()
        while True:
            uid = self._queue.take()
            try:
                with self._health.metrics.pass_duration.time():
                    after_s = REQUEUE_AFTER_S if uid == HEARTBEAT else self._reconcile_run(uid)
                self._backoffs_s.pop(uid, None)
            except Exception as error:  # one broken run must not hold up another
                after_s = min(2 * self._backoffs_s.get(uid, 0.5), LONGEST_BACKOFF_S)
                self._backoffs_s[uid] = after_s
                self._report(uid, error)
            self._queue.release(uid)
            if after_s:
                self._queue.add(uid, after_s)
            self._health.beat()

    def _reconcile_run(self, uid: str) -> float | None:
        """Reconcile one run, and return the seconds until its next pass, if there is one."""
        resource = next(iter(self._runs.group(uid)), None)
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            self._reconcilers.pop(uid, None)
            if uid in self._folders:
                self._folders[uid].note_deletion()
                del self._folders[uid]
            return None

        self._folders[uid] = get_run_folder(resource, self._store)
        jobs, pods = self._jobs.group(uid), self._pods.group(uid)
        status = resource.get("status", {})
        is_current = status.get("observedGeneration") == resource["metadata"]["generation"]
        if is_current and status["phase"] in ("Complete", "Failed") and not jobs:
            self._reconcilers.pop(uid, None)
            # It may have ended under an older controller. Reconciling it could start it again.
            if patch := build_condition_patch(resource, datetime.now(UTC)):
                self._api.patch(f"trainingruns/{resource['metadata']['name']}/status", patch)
            return None

        if uid not in self._reconcilers:
            self._reconcilers[uid] = Reconciler(resource, self._api, self._store, self._site)
        views = [self._view(job, pods) for job in jobs]
        should_requeue = self._reconcilers[uid].reconcile_once(resource, views, pods)
        return REQUEUE_AFTER_S if should_requeue else RESYNC_S

    def _view(self, job: Object, pods: list[Object]) -> JobView:
        label = "batch.kubernetes.io/controller-uid"
        own = [pod for pod in pods if pod["metadata"]["labels"].get(label) == get_uid(job)]
        warnings = [w for item in (job, *own) for w in self._warnings.group(get_uid(item))]
        return JobView(job, own, warnings, self._workloads.find(job))

    def _report(self, uid: str, error: Exception) -> None:
        from_store = isinstance(error, HilumError) and not isinstance(error, ApiError)
        cause = str(error) if isinstance(error, HilumError) else traceback.format_exc()
        self._health.metrics.pass_errors.inc()
        log.warning("pass failed", run_uid=uid, cause=cause)
        if uid in self._reconcilers and not isinstance(error, ApiError):
            reason = "StoreError" if from_store else "ControllerError"
            is_gc = isinstance(error, HilumError) and error.reason == "CleaningUp"
            trouble = HilumError(str(error), "CleaningUp" if is_gc else reason)
            with suppress(Exception):  # this worker must go on, whatever is wrong with the run
                self._reconcilers[uid].report_error("Waiting", trouble)


def serve(api: Api, store: Store, site: SiteConfig) -> None:
    """Stand by until elected, and lead until SIGTERM. Losing the lease ends the process."""
    health, stopping = Health(PORT), threading.Event()
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: stopping.set())
    election = Election(api, LEASE, socket.gethostname())

    while not election.is_leader():
        health.beat()
        if stopping.wait(RENEW_EVERY_S):
            return
    log.info("leading", namespace=api.namespace, store=store.uri)
    Controller(api, store, site, health).start()
    while not stopping.wait(RENEW_EVERY_S):
        if not election.is_leader():
            raise HilumError("The lease is lost, so another controller may be acting.")
    election.resign()
