"""`hilum step`: watch over a step's work, keep its log in the store, and say how it ended."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from prometheus_client import start_http_server

from hilum.errors import HilumError, StoppedError
from hilum.monitoring.live import LiveMetrics
from hilum.monitoring.progress import Progress
from hilum.pipeline.failures import (
    OUT_OF_MEMORY,
    classify_error,
    classify_exit,
    log_failure,
    parse_logged_failure,
)
from hilum.pipeline.results import ResultStore
from hilum.runs.folder import RunFolder
from hilum.runs.processes import PYTHON
from hilum.settings import find_any_address, read_settings, thread_limits
from hilum.store.outages import retry_outages
from hilum.telemetry import log_as_json, parse_event

SAVE_LOG_EVERY_S = 5
LOG_PART_BYTES = 256 << 10  # each save writes the last part again, and not the whole log


def work_arguments(role: str, uri: str, scratch: Path, shard: int) -> list[str]:
    return ["-m", "hilum.steps", role, uri, str(scratch), str(shard)]


def supervise(uri: str, shard: int) -> None:
    with log_as_json():
        try:
            _supervise(uri, shard)
        except (HilumError, OSError) as error:
            if not isinstance(error, StoppedError):
                log_failure("step failed", classify_error(error))
            raise classify_error(error) from None


def _supervise(uri: str, shard: int) -> None:
    settings = read_settings()
    with retry_outages(settings.store_patience_s):
        folder, step = RunFolder.from_step_uri(uri)
        if ResultStore(folder.store).find(step.key):  # another run got there first
            return
        # Only the first node of a training reports progress.
        is_silent = step.runs_as == "torchrun" and shard > 0
        timeout_s = float("inf") if is_silent else folder.run().spec.resources.stall_timeout_s

    with TemporaryDirectory(prefix="hilum-", dir=settings.scratch) as scratch:
        process = subprocess.Popen(
            [*PYTHON, *work_arguments("main", uri, Path(scratch), shard)],
            env=thread_limits(step.processes) | dict(os.environ),
            stdin=subprocess.PIPE,  # every process below dies when it closes
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        error = _Watchdog(process, folder, step.name).wait_for_exit(timeout_s)
    if error:
        if not isinstance(error, StoppedError):
            folder.record_failure(step, error)
        raise error


class _Watchdog:
    def __init__(self, process: subprocess.Popen[str], folder: RunFolder, step_name: str) -> None:
        self._process, self._folder, self._step_name = process, folder, step_name
        self._metrics = LiveMetrics(folder.name, step_name)
        self._writer = os.environ.get("POD_NAME") or uuid.uuid4().hex[:12]
        self._lines: list[str] = []
        self._part, self._part_start = 0, 0  # the number of the log's last part, and its first line
        self._progress = self._saved_progress = Progress()
        self._heard_at = time.monotonic()
        self._stopping = False
        if port := read_settings().metrics_port:
            start_http_server(port, find_any_address(), registry=self._metrics.registry)
        signal.signal(signal.SIGTERM, lambda *_: self._stop())

    def wait_for_exit(self, stall_timeout_s: float) -> HilumError | None:
        listener = threading.Thread(target=self._listen, daemon=True)
        listener.start()
        threading.Thread(target=self._end_orphans, daemon=True).start()
        stalled, has_ended, saved_lines = False, False, 0
        while not has_ended:
            listener.join(SAVE_LOG_EVERY_S)
            has_ended = not listener.is_alive()  # asked first, as lines may come during the save
            if len(self._lines) > saved_lines:
                with suppress(HilumError, OSError):  # no reason to end work that is going well
                    saved_lines = self._save()
            if time.monotonic() - self._heard_at > stall_timeout_s:
                stalled = True
                self._kill()
                break

        exit_status = self._process.wait()
        if stalled:
            return HilumError(
                f"It made no progress for {stall_timeout_s:g} s and was ended. Look for a hung "
                "GPU, network or store, or raise resources.stallTimeoutS.",
                "Stalled",
            )
        if not exit_status:
            return None
        return classify_exit(-signal.SIGTERM) if self._stopping else self._cause(exit_status)

    def _cause(self, exit_status: int) -> HilumError:
        """Return the first failure, unless it only stems from another process being killed."""
        failures = [
            error for line in self._lines if (error := parse_logged_failure("process failed", line))
        ]
        failures.append(classify_exit(exit_status))
        killed = any(failure.reason == OUT_OF_MEMORY.reason for failure in failures)
        return OUT_OF_MEMORY if killed and failures[0].reason == HilumError.reason else failures[0]

    def _end_orphans(self) -> None:
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()

    def _listen(self) -> None:
        for line in self._process.stdout or ():
            self._heard_at = time.monotonic()
            self._lines.append(line)
            self._metrics.read(line)
            self._progress = self._progress.after(parse_event(line) or {})
            try:
                print(line, end="", file=sys.stderr, flush=True)
            except BrokenPipeError:  # the runner is gone
                self._stop()

    def _save(self) -> int:
        end, progress = len(self._lines), self._progress
        text = "".join(self._lines[self._part_start : end])
        self._folder.save_log(self._step_name, self._writer, text, self._part)
        if len(text) >= LOG_PART_BYTES:
            self._part, self._part_start = self._part + 1, end
        if progress != self._saved_progress:
            self._folder.save_progress(self._step_name, progress)
            self._saved_progress = progress
        return end

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._process.terminate()

    def _kill(self) -> None:
        """Kill each process in turn, since torchrun gives every worker a session of its own."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self._process.pid)
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
