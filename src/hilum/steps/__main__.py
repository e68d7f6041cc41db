"""The process that does a step's work, below the supervisor or below torchrun."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib import import_module
from pathlib import Path

from hilum.errors import HilumError, StoppedError
from hilum.pipeline.failures import classify_error, log_failure
from hilum.pipeline.step import VERSIONS
from hilum.runs.folder import RunFolder
from hilum.runs.planner import make_plan
from hilum.settings import read_settings
from hilum.store.outages import retry_outages
from hilum.telemetry import log, log_as_json
from hilum.worker.context import Context
from hilum.worker.measurements import measure_step
from hilum.worker.startup import pause_garbage_collection
from hilum.worker.workloads import CACHED_BY_SCAN

# The task's modules with the most libraries, to load while garbage collection is paused.
TASK_PARTS = {
    "index": "data",
    "preprocess": "data",
    "mask": "inference",
    "train": "training",
    "measure": "outputs",
    "collect": "outputs",
    "deliver": "outputs",
}


def run_step(role: str, uri: str, scratch: str, shard: str) -> int:
    """Run a step and return its exit status. A failure is logged and saved in the run's folder."""
    context = None
    try:
        with retry_outages(read_settings().store_patience_s):
            folder, step = RunFolder.from_step_uri(uri)
            context = Context(folder, step, Path(scratch), int(shard))
            with pause_garbage_collection():
                step_function = _load_step_function(context, role)
            with measure_step(context) if role == "main" else nullcontext():
                step_function(context)
            if step.kind == "index" and context.spec.prediction:
                with suppress(HilumError):  # the step itself will then say what is wrong
                    _finish_cached_steps(context)
    except StoppedError as stop:
        log.info("stopped", detail=str(stop))
        return stop.exit_status
    except Exception as raised:
        if not isinstance(raised, HilumError):
            traceback.print_exc()
        error = classify_error(raised)
        log_failure("process failed", error)
        if context:
            context.folder.record_failure(context.step, error)
        return error.exit_status
    return 0


def _finish_cached_steps(index: Context) -> None:
    """Publish the next steps if all their scans are cached, so that no pod or GPU is waited for."""
    run, folder, results = index.folder.run(), index.folder, index.results
    while not (plan := make_plan(run, folder.id, results.summary)).refusal:
        if not (steps := [step for step in plan.remaining if step.kind in CACHED_BY_SCAN]):
            return
        context = Context(folder, steps[0], index.scratch, only_gathers=True)
        _load_step_function(context, "main")(context)
        if not results.find(steps[0].key):
            return


def _load_step_function(context: Context, role: str) -> Callable[[Context], None]:
    """Import only this step's code, since an image holds only the libraries of its own steps."""
    kind = context.step.kind
    if kind not in VERSIONS:
        return context.task.own_step(kind)
    if kind in TASK_PARTS and (context.step.applies_model or not context.spec.prediction):
        getattr(context.task, TASK_PARTS[kind])
    name = kind if role == "main" else f"{kind}_{role}"
    function: Callable[[Context], None] = getattr(import_module(f"hilum.steps.{kind}"), name)
    return function


def _die_when_orphaned() -> None:
    """Kill this process once stdin ends, as it does when the supervisor or torchrun dies."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_die_when_orphaned, daemon=True).start()
    with log_as_json():
        sys.exit(run_step(*sys.argv[1:]))
