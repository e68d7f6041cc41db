"""`hilum step`: run one step of a plan, and leave the cause in the run's folder if it fails."""

import pkgutil
import signal
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.errors import HilumError, StoppedError
from hilum.pipeline.runs import RunFolder
from hilum.settings import read_settings
from hilum.steps.context import Context

# Imported by name, since an image holds only the libraries of its own steps.
FUNCTIONS = {
    "index": "hilum.steps.index:index",
    "preprocess": "hilum.steps.preprocess:preprocess",
    "train": "hilum.steps.detection.train:train",
    "detect": "hilum.steps.detection.detect:detect",
    "ensemble": "hilum.steps.detection.ensemble:ensemble",
    "evaluate": "hilum.steps.detection.evaluate:evaluate",
}
WORKER_FUNCTIONS = {"train": "hilum.steps.detection.train:train_worker"}


def execute(uri: str, shard: int, worker_in: Path | None) -> None:
    """A worker under torchrun shares the scratch folder `worker_in` with its launcher."""
    signal.signal(signal.SIGTERM, _stop)
    folder, step = RunFolder.of_step(uri)
    with nullcontext(worker_in) if worker_in else _scratch() as scratch:
        try:
            function = pkgutil.resolve_name(
                (WORKER_FUNCTIONS if worker_in else FUNCTIONS)[step.kind]
            )
            function(Context(folder, step, Path(scratch), shard))
        except StoppedError:
            raise
        except HilumError as error:
            folder.record_failure(step, error)
            raise
        except Exception as error:
            folder.record_failure(step, HilumError(f"{type(error).__name__}: {error}."))
            raise


def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="hilum-", dir=read_settings().scratch)


def _stop(*_: object) -> None:
    raise StoppedError("Stopped by a signal.")
