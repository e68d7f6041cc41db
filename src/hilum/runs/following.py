"""Following a run through its store, wherever it runs: its status, and its logs' new lines."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hilum.errors import HilumError, RefusalError
from hilum.runs.folder import RunFolder
from hilum.runs.status import RunStatus
from hilum.store import Store
from hilum.telemetry import Event, log, parse_event

POLL_S = 2
TIME_TO_APPEAR_S = 20
UNDER_WAY = ("Running", "Waiting", "Suspended")


def wait_for_run(store: Store, wanted: str) -> RunFolder:
    """Find a run, allowing time for one that was started a moment ago to reach the store."""
    for pause in range(TIME_TO_APPEAR_S // POLL_S):
        with suppress(RefusalError):
            return RunFolder.find(store, wanted)
        if pause == 1:
            log.warning(f"Waiting for the run {wanted} to appear in {store.uri}.")
        time.sleep(POLL_S)
    return RunFolder.find(store, wanted)


def poll_until_ended(*folders: RunFolder) -> Iterator[tuple[RunFolder, RunStatus]]:
    """Yield each run with its status every few seconds, until it has ended or awaits review."""
    was_under_way = dict.fromkeys(folders, False)
    while True:
        for folder in [*was_under_way]:
            status = folder.status()
            yield folder, status
            # Once more after the end, since a pod's last lines may come after it.
            if status.phase in UNDER_WAY or was_under_way[folder]:
                was_under_way[folder] = status.phase in UNDER_WAY
            else:
                del was_under_way[folder]
        if not was_under_way:
            return
        time.sleep(POLL_S)


def raise_for_failure(status: RunStatus) -> None:
    """Raise the error of a run that has failed, was stopped or is lost."""
    if status.phase in ("Failed", "Stopped", "Lost"):
        kind = RefusalError if status.reason == RefusalError.reason else HilumError
        cause = f": {status.message}" if status.message else "."
        raise kind(f"{status.name}/{status.id} did not complete ({status.reason}){cause}")


def select_steps(status: RunStatus, prefix: str) -> list[str]:
    """Return the names of the steps that start with `prefix`. Refuse if there will be none."""
    names = [step.name for step in status.steps if step.name.startswith(prefix)]
    is_planned = len(status.steps) > 1 or status.phase not in UNDER_WAY  # and not still indexing
    if prefix and is_planned and not names:
        raise RefusalError(
            f"No step of {status.name} starts with '{prefix}'. `hilum status` lists them."
        )
    return names


class LogLine(NamedTuple):
    time: str  # ISO 8601, in UTC. A line that is no event has that of the event before it
    step: str
    text: str
    event: Event | None


class LogReader:
    """Reads each line of a run's logs once, from all steps, shards and attempts."""

    def __init__(self, folder: RunFolder, step_prefix: str = "") -> None:
        self._folder, self._step_prefix = folder, step_prefix
        self._read_bytes: dict[str, int] = defaultdict(int)
        self._times: dict[str, str] = defaultdict(str)  # the latest of each step

    def read_new_lines(self) -> list[LogLine]:
        """Return the lines that were added since the last call, in the order of their times."""
        store, lines = self._folder.store, []
        for entry in sorted(store.entries(self._folder.key("logs"))):
            step, start = entry.key.split("/")[-2], self._read_bytes[entry.key]
            if not step.startswith(self._step_prefix) or entry.size_bytes <= start:
                continue
            added = store.read(entry.key)[start:]
            self._read_bytes[entry.key] += len(added)
            for text in added.decode(errors="replace").splitlines():
                event = parse_event(text)
                self._times[step] = (event or {}).get("timestamp", self._times[step])
                lines.append(LogLine(self._times[step], step, text, event))
        return sorted(lines, key=lambda line: line.time)
