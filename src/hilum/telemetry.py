"""Logs and progress: bars on a terminal, JSON lines elsewhere, always on standard error."""

import json
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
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

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def progress(activity: str, done: int, total: int, **details: object) -> None:
    log.info("progress", activity=activity, done=done, total=total, **details)


def progress_in(line: str) -> str | None:
    """In words, if the line is a progress event."""
    with suppress(ValueError, TypeError, KeyError):
        return "{activity} {done}/{total}".format_map(json.loads(line))
    return None


def relay(line: str, step: str) -> None:
    """Log an event from a step's output again here."""
    with suppress(ValueError, TypeError, KeyError):  # other output is only kept in the step's log
        fields = json.loads(line) | {"step": step}
        getattr(log, fields.pop("level"))(fields.pop("event"), **fields)


class _Terminal:
    """A structlog processor that draws progress events as bars and prints warnings."""

    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}

    def __call__(self, _: object, level: str, event: MutableMapping[str, Any]) -> str:
        if event["event"] == "progress":
            title = ": ".join(filter(None, (event.get("step"), event["activity"])))
            if title not in self._tasks:
                self._tasks[title] = self._bars.add_task(title)
            self._bars.update(self._tasks[title], completed=event["done"], total=event["total"])
            if event["done"] == event["total"]:
                self._bars.remove_task(self._tasks.pop(title))
        elif level != "info" or event["event"] == "step done":
            words = [event.pop("event"), *(f"{key}={value}" for key, value in event.items())]
            self._bars.console.print(*words, markup=False, highlight=False)
        raise structlog.DropEvent


@contextmanager
def logging_to_stderr(*, as_json: bool) -> Iterator[None]:
    if as_json:
        structlog.configure(
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.JSONRenderer(),
            ],
            logger_factory=lambda: structlog.WriteLogger(sys.stderr),
        )
        yield
        return
    title = TextColumn("{task.description}", markup=False)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        structlog.configure(processors=[_Terminal(bars)])
        yield
