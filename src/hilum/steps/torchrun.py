"""Running a step's workers under torchrun, with checkpoints in the store."""

import os
import signal

from torch.distributed import run as launcher
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from hilum.errors import HilumError, StoppedError
from hilum.steps.context import Context

SHUTDOWN_S = 300


def torchrun(context: Context) -> None:
    """torchrun makes every failure the same, so the cause is restored from the run's folder."""
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(SHUTDOWN_S))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all workers are on this machine
    os.environ["PYTHONSAFEPATH"] = "1"
    options = [
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--log-dir={context.scratch / 'torchrun'}",
    ]
    worker = [
        "-m",
        "hilum",
        "step",
        context.folder.step_uri(context.step),
        f"--worker-in={context.scratch}",
    ]
    try:
        launcher.run(
            launcher.parse_args([*options, f"--nproc-per-node={context.step.processes}", *worker])
        )
    except SignalException:
        raise StoppedError("Stopped by a signal.") from None
    except ChildFailedError as error:
        if any(failure.exitcode == -signal.SIGKILL for failure in error.failures.values()):
            raise HilumError(
                "A training process was killed, most likely for lack of memory. "
                "Raise resources.gradientAccumulation or lower resources.tileMegavoxels."
            ) from None
        raise context.folder.failure(context.step) or HilumError(
            "A training process crashed."
        ) from None


class StoredCheckpoint:
    """It lies beside the step's result, so that any run with the same step continues from it."""

    def __init__(self, context: Context) -> None:
        self._store, self._key = context.store, f"{context.step.key}/checkpoint.safetensors"

    def save(self, checkpoint: bytes) -> None:
        self._store.write(self._key, checkpoint)

    def latest(self) -> bytes | None:
        return self._store.read_if_present(self._key)

    def discard(self) -> None:
        self._store.delete(self._key)
