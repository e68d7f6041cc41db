"""How far a step has come, read off its log, and that log in words."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from hilum.telemetry import make_printable

PROGRESS_EVENTS = ("progress", "still training")


class TrainingProgress(BaseModel):
    done: int  # optimiser steps
    total: int
    epoch: int
    epochs: int
    loss: float
    score: float | None = None  # of the latest validation
    samples_per_s: float
    seconds_left: float

    @classmethod
    def from_event(cls, event: Mapping[str, Any]) -> Self | None:
        with suppress(ValidationError):
            return cls.model_validate(event) if "epochs" in event else None
        return None

    def describe_share(self) -> str:
        return f"{100 * self.done // self.total}%"

    def describe(self) -> str:
        words = [
            f"step {self.done}/{self.total}",
            f"epoch {self.epoch}/{self.epochs}",
            f"loss {self.loss:#.4g}",
            None if self.score is None else f"validation {self.score:.3f}",
            f"{self.samples_per_s:.{0 if self.samples_per_s >= 10 else 2}f} samples/s",
            f"{format_duration(self.seconds_left)} left",
        ]
        return ", ".join(filter(None, words))


class Progress(BaseModel):
    training: TrainingProgress | None = None
    activities: dict[str, tuple[int, int]] = {}  # any other unfinished work, as done and total

    def after(self, event: Mapping[str, Any]) -> "Progress":
        """Return the progress that follows from one more event of the step."""
        if training := TrainingProgress.from_event(event):
            return Progress(training=training)
        match event:
            case {
                "event": "progress",
                "activity": str(name),
                "done": int(done),
                "total": int(total),
            }:
                counts = self.activities | {name: (done, total)}
                unfinished = {name: count for name, count in counts.items() if count[0] < count[1]}
                return Progress(training=self.training, activities=unfinished)
            case {"event": "validated", "score": score} if self.training:
                return Progress(training=self.training.model_copy(update={"score": score}))
        return self

    def describe(self) -> str:
        words = [self.training.describe()] if self.training else []
        words += [f"{name} {done}/{total}" for name, (done, total) in self.activities.items()]
        return ", ".join(words)


def format_duration(seconds: float) -> str:
    """Write a time in its two largest units, as kubectl does: 45s, 3m20s, 5h02m or 2d03h."""
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def describe_event(event: Mapping[str, Any]) -> str:
    """Put an event into words, without its time and step."""
    if training := TrainingProgress.from_event(event):
        return training.describe()
    match event:
        case {"event": "progress", "activity": activity, "done": done, "total": total}:
            words = f"{activity} {done}/{total}"
        case {"event": "validated", "epoch": epoch, "score": float(score)}:
            words = f"epoch {epoch} has the validation score {score:.3f}"
        case {"event": "step done", "seconds": int(seconds)}:
            words = f"done in {format_duration(seconds)}"
        case {"event": name, **fields}:
            details = ", ".join(
                f"{key.replace('_', ' ')}: {value}"
                for key, value in fields.items()
                if key not in ("level", "timestamp", "step") and value is not None
            )
            words = f"{name} ({details})" if details else name
    level = event.get("level", "info")
    return make_printable(words if level == "info" else f"{level}: {words}")
