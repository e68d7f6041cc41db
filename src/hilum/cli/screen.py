"""Showing work under way: as bars on a terminal, and elsewhere as a line now and then."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import IO, NamedTuple

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from hilum.monitoring.progress import PROGRESS_EVENTS, Progress, describe_event, format_duration
from hilum.telemetry import Event

BAR_WIDTH = 30
FRAMES_PER_S = 2
LINE_EVERY_S = 10
MILESTONES = ("step done", "validated", "resumed", "stopped early")


class Work(NamedTuple):
    """A step that is under way or, without a title, the work of the command itself."""

    title: str
    started: datetime
    progress: Progress = Progress()


def format_title(step: str, number: int, steps: int) -> str:
    """Name a step with its place in the plan. The plan's length is known only after `index`."""
    return f"[{number}/{steps if steps > 1 else '?'}] {step}"


class Screen:
    def __init__(self, stream: IO[str]) -> None:
        self._console = Console(file=stream, markup=False, highlight=False, emoji=False)
        self._is_live = stream.isatty() and not self._console.is_dumb_terminal
        self._works: Sequence[Work] = ()
        self._last_lines: dict[tuple[str, bool], tuple[float, str]] = {}

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Keep the bars up to date during the block, and then remove them."""
        if not self._is_live:
            yield
            return
        with Live(
            console=self._console,
            get_renderable=lambda: Group(*(part for work in self._works for part in _draw(work))),
            refresh_per_second=FRAMES_PER_S,
            transient=True,
            redirect_stdout=False,
        ):
            yield

    def say(self, title: str, words: str) -> None:
        """Print a line that stays."""
        self._console.print(f"{title}: {words}" if title else words, soft_wrap=True)

    def show(self, works: Sequence[Work]) -> None:
        self._works = works
        for work in () if self._is_live else works:
            words, now = work.progress.describe(), time.monotonic()
            kind = (work.title, work.progress.training is None)  # the first loss is shown at once
            said_at, said = self._last_lines.get(kind, (now - LINE_EVERY_S, ""))
            if words not in ("", said) and now - said_at >= LINE_EVERY_S:
                self.say(work.title, words)
                self._last_lines[kind] = (now, words)


class EventView:
    """A sink that shows this process's events, and those relayed from its steps, on a screen."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._works: dict[str, Work] = {}
        self._last_said = ("", "")
        self._lock = threading.Lock()  # each shard's events come from a thread of its own

    def __call__(self, level: str, event: Event) -> None:
        step, name, now = event.get("step", ""), event["event"], datetime.now(UTC)
        with self._lock:
            if name == "step begins":
                self._works[step] = Work(format_title(step, event["number"], event["steps"]), now)
            work = self._works.pop(step, None) or Work(step, now)
            work = work._replace(progress=work.progress.after(event))
            if name != "step done" and (step or work.progress.activities):
                self._works[step] = work
            if name in (*PROGRESS_EVENTS, "step begins", *MILESTONES):
                self._screen.show([*self._works.values()])
            if level != "info" or name in MILESTONES:
                line = (work.title, describe_event({**event, "level": level}))
                if line != self._last_said:  # each process of a training logs some events
                    self._screen.say(*line)
                self._last_said = line


def _draw(work: Work) -> Iterator[RenderableType]:
    elapsed = format_duration((datetime.now(UTC) - work.started).total_seconds())
    if training := work.progress.training:
        share = f"{training.describe_share()} after {elapsed}"
        yield _draw_bar(work.title, training.done, training.total, share)
        yield Padding.indent(Text(training.describe()), 2)
    elif work.title:
        yield Text(f"{work.title}  {elapsed}")
    for name, (done, total) in work.progress.activities.items():
        if work.title:
            yield _draw_bar(f"  {name}", done, total, f"{done}/{total}")
        else:
            yield _draw_bar(name, done, total, f"{done}/{total} after {elapsed}")


def _draw_bar(title: str, done: int, total: int, count: str) -> Table:
    line = Table.grid(padding=(0, 2))
    line.add_row(Text(title), ProgressBar(total, done, BAR_WIDTH), Text(count))
    return line
