"""The process that does a step's work, below the supervisor or below torchrun."""

import sys
import traceback
from pathlib import Path

from hilum.errors import HilumError, StoppedError
from hilum.pipeline.runs import OUT_OF_MEMORY, RunFolder
from hilum.steps.context import Context
from hilum.steps.startup import importing
from hilum.steps.tasks import task_function
from hilum.telemetry import log, logging_to_stderr


def work(role: str, uri: str, scratch: str, shard: str) -> int:
    """The exit status. The cause of a failure is left in the run's folder."""
    folder, step = RunFolder.of_step(uri)
    try:
        context = Context(folder, step, Path(scratch), int(shard))
        function = step.kind if role == "main" else f"{step.kind}_{role}"
        with importing():
            do = task_function(context.spec.task, step.kind, function)
        do(context)
    except StoppedError as stop:
        log.info("stopped", detail=str(stop))
        return stop.exit_status
    except Exception as raised:
        if not isinstance(raised, HilumError):
            traceback.print_exc()
        error = named(raised)
        folder.record_failure(step, error)
        return error.exit_status
    return 0


def named(error: Exception) -> HilumError:
    if isinstance(error, HilumError):
        return error
    if type(error).__name__ == "OutOfMemoryError":  # torch's, which not every image can import
        cure = "Raise resources.gradientAccumulation or lower resources.tileMegavoxels."
        return HilumError(f"The GPU ran out of memory. {cure}", "GpuOutOfMemory")
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    return HilumError(f"{type(error).__name__}: {error}.")


if __name__ == "__main__":
    with logging_to_stderr(as_json=True):
        sys.exit(work(*sys.argv[1:]))
