"""Logs and progress.

A command shows bars on a terminal and writes JSON lines elsewhere, always to standard error. In
another program, events go to the standard logger `hilum`.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import structlog
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

Event = MutableMapping[str, Any]
Sink = Callable[[str, Event], None]  # takes the level's name and the event


def make_printable(text: str) -> str:
    """Escape line breaks and commands to the terminal, which a file's name may hold."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _format_event(event: Event) -> str:
    return " ".join([event.pop("event"), *(f"{key}={value}" for key, value in event.items())])


def _to_standard_logger(level: str, event: Event) -> None:
    getattr(logging.getLogger("hilum"), level)("%s", _format_event(event))


_sinks: list[Sink] = [_to_standard_logger]


def _deliver(_: object, level: str, event: Event) -> str:
    _sinks[-1](level, event)
    raise structlog.DropEvent


# Whatever the host program has configured for structlog, this logger neither uses nor changes it.
log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    structlog.ReturnLogger(), [_deliver], structlog.make_filtering_bound_logger("info"), dict
)


@contextmanager
def log_to(sink: Sink) -> Iterator[None]:
    """Send the events of every thread to `sink` for a while."""
    _sinks.append(sink)
    try:
        yield
    finally:
        _sinks.remove(sink)


def log_progress(activity: str, done: int, total: int, **details: object) -> None:
    log.info("progress", activity=activity, done=done, total=total, **details)


def parse_progress(line: str) -> str | None:
    """Return a log line's progress in words, or None if it is no progress event."""
    with suppress(ValueError, TypeError, KeyError):
        return "{activity} {done}/{total}".format_map(json.loads(line))
    return None


def relay(line: str, step: str) -> None:
    """Log an event from a step's output again here."""
    with suppress(ValueError, TypeError, KeyError):  # other output is only kept in the step's log
        fields = json.loads(line) | {"step": step}
        getattr(log, fields.pop("level"))(fields.pop("event"), **fields)


class _Terminal:
    """A sink that draws progress events as bars and prints warnings."""

    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}

    def __call__(self, level: str, event: Event) -> None:
        if event["event"] == "progress":
            title = ": ".join(filter(None, (event.get("step"), event["activity"])))
            if title not in self._tasks:
                self._tasks[title] = self._bars.add_task(title)
            self._bars.update(self._tasks[title], completed=event["done"], total=event["total"])
            if event["done"] == event["total"]:
                self._bars.remove_task(self._tasks.pop(title))
        elif level != "info" or event["event"] == "step done":
            self._bars.console.print(_format_event(event), markup=False, highlight=False)


def _as_json_line(level: str, event: Event) -> None:
    now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    line = json.dumps({**event, "level": level, "timestamp": now}, default=repr)
    sys.stderr.write(f"{line}\n")  # in one piece, as several processes share the stream
    sys.stderr.flush()


@contextmanager
def log_to_stderr(*, as_json: bool) -> Iterator[None]:
    if as_json:
        with log_to(_as_json_line):
            yield
        return
    title = TextColumn("{task.description}", markup=False)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bars, log_to(_Terminal(bars)):
        yield
