"""Reading the curves of a run's trainings, finished or not.

A training's log gives all its curves. What an earlier run had done of it is not in that log, and
comes from its history, which has the losses and validation scores.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import safetensors

from hilum.pipeline.results import ResultStore
from hilum.pipeline.step import Step
from hilum.pipeline.sweeps import get_training_settings, is_trial
from hilum.runs.folder import RunFolder
from hilum.runs.following import LogReader
from hilum.runs.planner import make_plan
from hilum.runs.status import RunStatus
from hilum.spec.flat import flatten_settings
from hilum.training.history import History
from hilum.worker.checkpoints import StoredCheckpoints
from hilum.worker.trained import HISTORY_FILE

SCORE = "validation/score"
LOGGED = {
    "learning_rate": "training/learning_rate",
    "samples_per_s": "training/samples_per_second",
    "data_wait_share": "training/data_wait_share",
    "gpu_memory_bytes": "training/gpu_memory_bytes",
}


class Point(NamedTuple):
    value: float
    time: float  # in seconds since 1970


Curves = dict[str, dict[int, Point]]  # by tag, and then by optimiser step


@dataclass
class Training:
    step: Step
    settings: dict[str, Any]
    steps_per_epoch: int
    curves: Curves = field(default_factory=lambda: defaultdict(dict))
    resumed_at: int = 0  # the optimiser step at which it took over from an earlier run
    has_history: bool = False
    is_done: bool = False

    def add_event(self, event: Mapping[str, Any]) -> None:
        """Add an event's points. They replace those of an attempt that was lost."""
        match event:
            case {"event": "progress", "activity": "training", "done": at_step, "parts": parts}:
                values = _tag_losses(parts) | {LOGGED[k]: event[k] for k in LOGGED if k in event}
            case {"event": "validated", "epoch": epoch, "score": score}:
                at_step, values = epoch * self.steps_per_epoch, {SCORE: score}
            case {"event": "resumed", "at_step": at_step} if not self.curves:
                self.resumed_at, values = at_step, {}
            case _:
                return
        for tag, value in values.items():
            when = datetime.fromisoformat(event["timestamp"]).timestamp()
            self.curves[tag][at_step] = Point(value, when)

    def add_history(self, history: History, last_step: int) -> None:
        """Fill in the points up to `last_step` that the log lacks. Their times are not known."""
        logged = [point.time for curve in self.curves.values() for point in curve.values()]
        when = min(logged, default=time.time())
        scores = enumerate(history.validation_scores, 1)
        for at_step, values in [
            *((record.step, _tag_losses(record.parts)) for record in history.losses),
            *((epoch * self.steps_per_epoch, {SCORE: score}) for epoch, score in scores),
        ]:
            for tag in values if at_step <= last_step else ():
                self.curves[tag].setdefault(at_step, Point(values[tag], when))


class CurveReader:
    def __init__(self, folder: RunFolder) -> None:
        self.run = folder.run()
        self._folder, self._results = folder, ResultStore(folder.store)
        self._logs = LogReader(folder, "train-")
        self._trainings: dict[str, Training] = {}

    def read_changed(self, status: RunStatus) -> Iterator[Training]:
        """Yield each training that has new points since the last call, with all its points."""
        lines = [line for line in self._logs.read_new_lines() if line.event]
        done = {s.name for s in status.steps if s.state == "Done" and s.name.startswith("train-")}
        changed = done | {line.step for line in lines}
        if changed - self._trainings.keys():
            self._find_trainings()
        for line in lines:
            if training := self._trainings.get(line.step):  # unless its trials' results are deleted
                training.add_event(line.event or {})
        for name, training in self._trainings.items():
            if name not in changed or training.is_done:
                continue
            training.is_done = name in done
            if training.is_done or (training.resumed_at and not training.has_history):
                history, training.has_history = self._load_history(training.step), True
                last_step = history.step if training.is_done else training.resumed_at
                training.add_history(history, last_step)
            yield training

    def _find_trainings(self) -> None:
        spec = self.run.spec
        for step in make_plan(self.run, self._folder.id, self._results.summary).steps:
            if step.kind == "train" and "rate" in step.arguments:  # and not a sweep's stand-in
                own = {"fold": step.arguments["fold"], "learningRate": step.arguments["rate"]}
                own["trial"] = is_trial(step)
                settings = own | flatten_settings(spec, step.arguments["model"])
                steps_per_epoch = get_training_settings(spec, step).steps_per_epoch
                self._trainings.setdefault(step.name, Training(step, settings, steps_per_epoch))

    def _load_history(self, step: Step) -> History:
        """Load it from the result or, until there is one, from the latest checkpoint."""
        if result := self._results.find(step.key):
            return History.model_validate_json(self._results.read(result.files.key(HISTORY_FILE)))
        if checkpoint := StoredCheckpoints(self._folder.store, step.key).latest():
            tensors = dict(safetensors.deserialize(checkpoint))  # without loading torch
            return History.model_validate(json.loads(tensors["rest/json"]["data"])["history"])
        return History()


def _tag_losses(parts: Mapping[str, float]) -> dict[str, float]:
    each = {f"loss/{name}": value for name, value in parts.items() if len(parts) > 1}
    return {"loss/total": sum(parts.values()), **each}
