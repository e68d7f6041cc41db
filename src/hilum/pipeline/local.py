"""The local runner: it works through a plan, one step at a time."""

import signal
import time
from functools import cache

from hilum.errors import HilumError, RefusalError, StoppedError
from hilum.pipeline.planner import Plan, make_plan
from hilum.pipeline.processes import StepProcesses, count_gpus
from hilum.pipeline.results import Results
from hilum.pipeline.runs import RunFolder, RunStatus, StepStatus
from hilum.pipeline.step import Step
from hilum.pipeline.summaries import EvaluateSummary
from hilum.spec.run import TrainingRun
from hilum.store import Store
from hilum.telemetry import log, relay

HEARTBEAT_S = 10


class LocalRunner:
    def __init__(self, run: TrainingRun, store: Store) -> None:
        self._run, self._store = run, store
        self._results = Results(store)
        self._folder = RunFolder.create(store, run)
        self._status = RunStatus(name=self._folder.name, id=self._folder.id)
        self._gpus = cache(count_gpus)
        self._signalled = False

    def run(self) -> RunStatus:
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
                signal.signal(stop, lambda *_: setattr(self, "_signalled", True))
        try:
            while (plan := self._plan()).ready:
                self._refuse_without_gpus(plan)
                self._execute(plan.ready[0])
            if plan.refusal:
                raise RefusalError(plan.refusal)
            self._complete(plan.steps[-1])
        except Exception as error:
            self._status.phase = "Stopped" if isinstance(error, StoppedError) else "Failed"
            self._status.reason = str(error)
            raise
        finally:
            self._folder.save_status(self._status)
        return self._status

    def _plan(self) -> Plan:
        plan = make_plan(self._run, self._folder.id, self._results.summary)
        known = {step.name: step for step in self._status.steps}
        self._status.steps = [
            known.get(s.name) or StepStatus(name=s.name, key=s.key) for s in plan.steps
        ]
        for step in self._status.steps:
            if step.state == "Pending" and step.key in plan.done:
                step.state, step.cached = "Done", True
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
        status.state = "Running"
        started = time.monotonic()
        exit_status = self._watch(step, status)
        status.seconds, status.progress = round(time.monotonic() - started, 1), None

        finished = self._results.find(step.key) is not None
        status.state = "Done" if finished else "Stopped" if self._signalled else "Failed"
        if self._signalled:
            raise StoppedError(
                f"Stopped during {step.name}. The same command continues from there."
            )
        if not finished:
            error = self._folder.failure(step) or HilumError(_how_it_ended(exit_status))
            hint = f" See `hilum logs {self._folder.name}`." if type(error) is HilumError else ""
            raise type(error)(f"{step.name}: {error}{hint}")
        log.info("step done", step=step.name, seconds=status.seconds)

    def _watch(self, step: Step, status: StepStatus) -> int:
        lines: list[str] = []

        def on_line(line: str) -> None:
            lines.append(line)
            status.progress = relay(line, step.name) or status.progress

        self._folder.save_step(step)
        processes = StepProcesses(step, self._folder.step_uri(step), on_line)
        next_beat = 0.0
        try:
            while not processes.wait(0.2) and not self._signalled:
                if time.monotonic() > next_beat:
                    self._beat(step, lines)
                    next_beat = time.monotonic() + HEARTBEAT_S
        finally:
            processes.stop()
            processes.wait()
        self._beat(step, lines)
        return processes.exit_status

    def _beat(self, step: Step, lines: list[str]) -> None:
        try:
            self._folder.save_log(step, "".join(lines))
            self._folder.save_status(self._status)
        except (HilumError, OSError) as error:  # no reason to end a training that is going well
            log.warning("status not saved", cause=str(error))

    def _complete(self, last: Step) -> None:
        summary = EvaluateSummary.model_validate(self._results[last.key].summary)
        self._status.phase, self._status.metrics = "Complete", summary.metrics
        self._status.model = self._store.uri_of(summary.model)
        self._status.report = self._store.uri_of(summary.report)


def _how_it_ended(exit_status: int) -> str:
    if exit_status == -signal.SIGKILL:
        return "It was killed, most likely for lack of memory."
    return f"It ended with status {exit_status} and no result."
