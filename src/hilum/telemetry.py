"""Logs and progress.

A step writes its events to standard error as JSON lines, and a command shows them as
`cli.common.show_progress` chooses. In another program, they go to the standard logger `hilum`.
"""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

import structlog

REPORT_EVERY_S = 1

ItemT = TypeVar("ItemT")
Event = dict[str, Any]
Sink = Callable[[str, Event], None]  # takes the level's name and the event


def make_printable(text: str) -> str:
    """Escape line breaks and commands to the terminal, which a file's name may hold."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _format_event(event: Event) -> str:
    return " ".join([event.pop("event"), *(f"{key}={value}" for key, value in event.items())])


def _to_standard_logger(level: str, event: Event) -> None:
    getattr(logging.getLogger("hilum"), level)("%s", _format_event(event))


_sinks: list[Sink] = [_to_standard_logger]


def _deliver(_: object, level: str, event: MutableMapping[str, Any]) -> str:
    _sinks[-1](level, dict(event))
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


def track(
    activity: str, items: Iterable[ItemT], total: int, begun: int = 0, quiet_s: float = 0
) -> Iterator[ItemT]:
    """Yield the items, and log progress once a second. Work that ends in `quiet_s` logs none."""
    report_at, has_reported = time.monotonic() + quiet_s, False
    for done, item in enumerate(items, begun + 1):
        yield item
        if time.monotonic() >= report_at or (has_reported and done == total):
            log_progress(activity, done, total)
            report_at, has_reported = time.monotonic() + REPORT_EVERY_S, True


def parse_event(line: str) -> Event | None:
    """Return the event in a line of a step's output, or None if a library wrote that line."""
    with suppress(ValueError):
        match json.loads(line):
            case {"event": str(), "level": "info" | "warning" | "error"} as event:
                return dict(event)
    return None


def relay(line: str, step: str) -> None:
    """Log an event from a step's output again here. Other output is only kept in the step's log."""
    if fields := parse_event(line):
        getattr(log, fields.pop("level"))(fields.pop("event"), **fields | {"step": step})


def _as_json_line(level: str, event: Event) -> None:
    now = datetime.now(UTC).isoformat().replace("+00:00", "Z")
    line = json.dumps({**event, "level": level, "timestamp": now}, default=repr)
    sys.stderr.write(f"{line}\n")  # in one piece, as several processes share the stream
    sys.stderr.flush()


def log_as_json() -> AbstractContextManager[None]:
    """Write events to standard error as JSON lines for a while."""
    return log_to(_as_json_line)
