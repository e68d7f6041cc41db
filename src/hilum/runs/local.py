"""The local runner: it works through a plan, one step at a time."""

import secrets
import time
from datetime import UTC, datetime
from functools import partial
from tempfile import TemporaryDirectory
from threading import Event

from hilum.dicomweb.server import Server
from hilum.errors import HilumError, RefusalError, StoppedError, StoreUnavailableError
from hilum.pipeline.failures import classify_error
from hilum.pipeline.results import ResultStore
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import EvaluateSummary
from hilum.runs.folder import RunFolder, run_id
from hilum.runs.planner import RunPlan, make_plan
from hilum.runs.processes import StepProcesses
from hilum.runs.status import RunStatus, StepStatus
from hilum.settings import read_settings
from hilum.spec.run import TrainingRun
from hilum.store import Store, open_store
from hilum.store.outages import retry_outages
from hilum.telemetry import log, relay

HEARTBEAT_S = 10


class LocalRunner:
    def __init__(self, run: TrainingRun, store: Store, stop: Event | None = None) -> None:
        """Prepare a run. Setting `stop` ends it, once the current step has saved what it can."""
        now = datetime.now(UTC)
        self._run, self._results = run, ResultStore(store)
        unique = f"{now.microsecond // 1000:03d}{secrets.token_hex(3)}"
        self._folder = RunFolder(store, run.metadata.name, run_id(now, unique))
        self._status = RunStatus(name=self._folder.name, id=self._folder.id)
        self._stop = stop or Event()

    def run(self) -> RunStatus:
        # Before outages are retried, so that a wrong address fails at once.
        for source in self._run.spec.data.source_uris:
            if source.startswith("s3://"):
                next(open_store(source).entries(), None)
        if self._run.spec.prediction and (address := self._run.spec.prediction.send):
            Server.at(address)
        self._folder.save_run(self._run)

        with retry_outages(read_settings().store_patience_s, self._stop) as patience:
            try:
                self._work_through_plan()
            except (HilumError, OSError) as raised:
                error = classify_error(raised)
                patience.seconds = 0
                self._status.phase = "Stopped" if error.reason == StoppedError.reason else "Failed"
                self._status.reason, self._status.message = error.reason, str(error)
                raise error from None
            except KeyboardInterrupt:  # as in a notebook
                patience.seconds = 0
                self._status.phase, self._status.reason = "Stopped", StoppedError.reason
                for step in self._status.steps:
                    if step.state == "Running":
                        step.become("Pending")
                raise
            finally:
                self._save_status()
        return self._status

    def _work_through_plan(self) -> None:
        while (plan := self._plan()).ready:
            self._execute(plan.ready[0])
        if plan.refusal:
            raise RefusalError(plan.refusal)
        for step in plan.steps:
            if step.name == "evaluate" and not plan.remaining:
                self._check_outputs(step.key)
        self._status.settle(plan, self._results.summary, self._folder.store.uri)

    def _check_outputs(self, key: str) -> None:
        """Verify the report and model, which no step reads and which may be from long ago."""
        outputs = EvaluateSummary.model_validate(self._results.summary(key))
        self._results.read(outputs.report)
        with self._results.blame_result(key):
            self._results.read(outputs.model)

    def _plan(self) -> RunPlan:
        plan = make_plan(self._run, self._folder.id, self._results.summary)
        self._status.follow(plan, datetime.now(UTC))
        return plan

    def _execute(self, step: Step) -> None:
        status = next(known for known in self._status.steps if known.name == step.name)
        status.state, status.started = "Running", datetime.now(UTC)
        number, steps = self._status.steps.index(status) + 1, len(self._status.steps)
        log.info("step begins", step=step.name, number=number, steps=steps)
        failure = self._watch(step, status)
        if not (failure and failure.reason == StoreUnavailableError.reason):  # don't wait twice
            self._plan()

        if self._stop.is_set():
            status.become("Done" if status.finished else "Pending")
            message = f"Stopped during {step.name}. The same command continues from there."
            raise HilumError(message, StoppedError.reason)
        if not status.finished:
            error = failure or HilumError("It left no result.")
            status.become("Failed", error.reason, str(error))
            hint = f" See `hilum logs {self._folder.name}`." if error.reason == "Error" else ""
            raise type(error)(f"{step.name}: {error}{hint}", error.reason)
        log.info("step done", step=step.name, seconds=status.seconds)

    def _watch(self, step: Step, status: StepStatus) -> HilumError | None:
        self._folder.save_step(step)
        # The runner's own, so that a step that is killed leaves nothing behind.
        with TemporaryDirectory(
            prefix="hilum-", dir=read_settings().scratch, ignore_cleanup_errors=True
        ) as scratch:
            on_line = partial(relay, step=step.name)
            processes = StepProcesses(step, self._folder.step_uri(step), scratch, on_line)
            next_beat = 0.0
            try:
                while not processes.wait(0.2) and not self._stop.is_set():
                    if time.monotonic() > next_beat:
                        with retry_outages(0):
                            self._save_status()
                        next_beat = time.monotonic() + HEARTBEAT_S
            finally:
                processes.stop()
                processes.wait()
        return processes.failure

    def _save_status(self) -> None:
        self._status.heartbeat = datetime.now(UTC)
        try:
            self._folder.save_status(self._status)
        except (HilumError, OSError) as error:  # no reason to end a training that is going well
            log.warning("status not saved", cause=str(error))
