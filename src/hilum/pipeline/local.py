"""The local runner: it works through a plan, one step at a time."""

import secrets
import signal
import time
from datetime import UTC, datetime
from functools import cache

from hilum.errors import HilumError, RefusalError, StoppedError
from hilum.pipeline.planner import Plan, make_plan
from hilum.pipeline.processes import StepProcesses, count_gpus
from hilum.pipeline.results import Results
from hilum.pipeline.runs import RunFolder, run_id
from hilum.pipeline.status import RunStatus, StepStatus
from hilum.pipeline.step import Step
from hilum.spec.run import TrainingRun
from hilum.store import Store
from hilum.telemetry import log, progress_in, relay

HEARTBEAT_S = 10


class LocalRunner:
    def __init__(self, run: TrainingRun, store: Store) -> None:
        now = datetime.now(UTC)
        self._run, self._results = run, Results(store)
        unique = f"{now.microsecond // 1000:03d}{secrets.token_hex(3)}"
        self._folder = RunFolder(store, run.metadata.name, run_id(now, unique))
        self._status = RunStatus(name=self._folder.name, id=self._folder.id)
        self._gpus = cache(count_gpus)
        self._signalled = False

    def run(self) -> RunStatus:
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
                signal.signal(stop, lambda *_: setattr(self, "_signalled", True))
        self._folder.save_run(self._run)
        try:
            while (plan := self._plan()).ready:
                self._refuse_without_gpus(plan)
                self._execute(plan.ready[0])
            if plan.refusal:
                raise RefusalError(plan.refusal)
            self._status.settle(plan, self._results.summary, self._folder.store.uri)
        except HilumError as error:
            self._status.phase = "Stopped" if error.reason == StoppedError.reason else "Failed"
            self._status.reason, self._status.message = error.reason, str(error)
            raise
        finally:
            self._save_status()
        return self._status

    def _plan(self) -> Plan:
        plan = make_plan(self._run, self._folder.id, self._results.summary)
        self._status.follow(plan, datetime.now(UTC))
        return plan

    def _refuse_without_gpus(self, plan: Plan) -> None:
        """Before preprocessing, not an hour later."""
        needed = max(step.gpus for step in plan.remaining)
        if needed and self._gpus() < needed:
            raise RefusalError(
                f"The run needs {needed} GPU(s), and torch finds {self._gpus()}. Check nvidia-smi "
                "and that torch is a CUDA build, or set resources.processes or resources.device."
            )

    def _execute(self, step: Step) -> None:
        status = next(known for known in self._status.steps if known.name == step.name)
        status.state, status.started = "Running", datetime.now(UTC)
        last_words = self._watch(step, status)
        self._plan()

        if self._signalled:
            status.become("Done" if status.finished else "Pending")
            message = f"Stopped during {step.name}. The same command continues from there."
            raise HilumError(message, StoppedError.reason)
        if not status.finished:
            error = self._folder.failure(step) or HilumError(last_words or "It left no result.")
            status.become("Failed", error.reason, str(error))
            hint = f" See `hilum logs {self._folder.name}`." if error.reason == "Error" else ""
            raise type(error)(f"{step.name}: {error}{hint}", error.reason)
        log.info("step done", step=step.name, seconds=status.seconds)

    def _watch(self, step: Step, status: StepStatus) -> str:
        """Returns the last line of the step's output."""
        last_line = ""

        def on_line(line: str) -> None:
            nonlocal last_line
            last_line, status.progress = line.strip(), progress_in(line) or status.progress
            relay(line, step.name)

        self._folder.save_step(step)
        processes = StepProcesses(step, self._folder.step_uri(step), on_line)
        next_beat = 0.0
        try:
            while not processes.wait(0.2) and not self._signalled:
                if time.monotonic() > next_beat:
                    self._save_status()
                    next_beat = time.monotonic() + HEARTBEAT_S
        finally:
            processes.stop()
            processes.wait()
        return last_line

    def _save_status(self) -> None:
        self._status.heartbeat = datetime.now(UTC)
        try:
            self._folder.save_status(self._status)
        except (HilumError, OSError) as error:  # no reason to end a training that is going well
            log.warning("status not saved", cause=str(error))
