"""What `hilum status --watch` and `hilum logs --follow` show until a run ends."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO

from hilum.cli.screen import EventView, Screen, Work, format_title
from hilum.monitoring.progress import describe_event
from hilum.runs.folder import RunFolder
from hilum.runs.following import UNDER_WAY, LogLine, LogReader, poll_until_ended, select_steps
from hilum.runs.status import RunStatus, StepStatus
from hilum.settings import read_settings
from hilum.store.outages import retry_outages
from hilum.telemetry import log_to, make_printable


def watch_status(folder: RunFolder, stream: IO[str]) -> RunStatus:
    """Show the running steps, and each change of the others. Return the last status."""
    screen, news = Screen(stream), _News(folder.status())
    with screen.drawing(), _outlast_outages(screen):
        for _, status in poll_until_ended(folder):
            for title, words in news.compare(status):
                screen.say(title, words)
            screen.show(
                [
                    Work(title, step.started or datetime.now(UTC), folder.progress(step.name))
                    for title, step in _title_steps(status).items()
                    if step.state == "Running" and status.phase in UNDER_WAY
                ]
            )
    return status


def follow_logs(folder: RunFolder, step_prefix: str, as_json: bool) -> RunStatus:
    """Print the logs so far, and then each new line and change of state. Return the last status."""
    reader, news = LogReader(folder, step_prefix), _News(folder.status(), step_prefix)
    with _outlast_outages(Screen(sys.stderr)):
        for _, status in poll_until_ended(folder):
            select_steps(status, step_prefix)
            for line in reader.read_new_lines():
                print(_format_as_json(line) if as_json else format_log_line(line), flush=True)
            for title, words in () if as_json else news.compare(status):
                print(f"{datetime.now():%H:%M:%S} {title}: {words}", flush=True)
    return status


@contextmanager
def _outlast_outages(screen: Screen) -> Iterator[None]:
    """Wait for a store that is down as long as the run does, and say so."""
    with retry_outages(read_settings().store_patience_s), log_to(EventView(screen)):
        yield


def format_log_line(line: LogLine) -> str:
    clock = f"{datetime.fromisoformat(line.time).astimezone():%H:%M:%S}" if line.time else ""
    words = describe_event(line.event) if line.event else make_printable(line.text.expandtabs())
    return f"{clock:8} {line.step}: {words}"


def _format_as_json(line: LogLine) -> str:
    return json.dumps({**(line.event or {"event": "output", "text": line.text}), "step": line.step})


class _News:
    """Tells what has changed in a run's status. Steps that were done at first are no news."""

    def __init__(self, first: RunStatus, step_prefix: str = "") -> None:
        self._step_prefix = step_prefix
        self._told = {s.name: _describe_step(s) for s in first.steps if s.state == "Done"}
        self._phase = ""

    def compare(self, status: RunStatus) -> Iterator[tuple[str, str]]:
        """Yield a title and some words for each change since the last call."""
        for title, step in _title_steps(status).items():
            words = _describe_step(step)
            is_new = words != self._told.get(step.name, "pending")
            if is_new and step.name.startswith(self._step_prefix):
                yield title, words
            self._told[step.name] = words
        # A step's trouble is told above, and the caller explains a failure.
        is_runs_own = status.phase in (*UNDER_WAY, "AwaitingReview")
        is_runs_own &= not any(step.reason == status.reason for step in status.steps)
        trouble = [status.reason, status.message] if is_runs_own else []
        if (phase := _join([status.phase, *trouble])) != self._phase:
            yield f"{status.name}/{status.id}", phase
            self._phase = phase


def _title_steps(status: RunStatus) -> dict[str, StepStatus]:
    numbered = enumerate(status.steps, 1)
    return {format_title(step.name, n, len(status.steps)): step for n, step in numbered}


def _describe_step(step: StepStatus) -> str:
    state = "cached" if step.cached else step.state.lower()
    if state == "done":
        state = describe_event({"event": "step done", "seconds": step.seconds or 0})
    elif state == "running" and (restarts := step.failures + len(step.disruptions)):
        state = f"running again (restart {restarts})"
    return _join([state, step.reason, step.message])


def _join(parts: Iterable[str | None]) -> str:
    return make_printable(" ".join(": ".join(filter(None, parts)).split()))
