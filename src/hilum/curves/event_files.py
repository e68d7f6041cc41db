"""Writing runs as TensorBoard's event files. Files are only added, and hold each point once."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from hilum.curves.reading import CurveReader, Curves, Point
from hilum.runs.folder import RunFolder
from hilum.runs.headline import find_headline_metric
from hilum.runs.status import RunStatus
from hilum.spec.flat import flatten_settings

SETTINGS = "settings"


class RunExporter:
    """Keeps OUT/NAME/ID up to date with a run, and a folder below it with each training."""

    def __init__(self, folder: RunFolder, out: Path) -> None:
        self._title, self._out, self._reader = folder.title, out, CurveReader(folder)
        self._folders: dict[str, _EventFolder] = {}

    @property
    def trainings(self) -> int:
        return len(self._folders.keys() - {self._title})

    def update(self, status: RunStatus) -> None:
        scores: Curves = {}
        if metrics := status.metrics:
            key = find_headline_metric(metrics).key
            scores[f"test/{key}"] = {0: Point(metrics[key], time.time())}
        self._open(self._title).add(flatten_settings(self._reader.run.spec), scores)
        for training in self._reader.read_changed(status):
            folder = self._open(f"{self._title}/{training.step.name}")
            folder.add(training.settings, training.curves)
            if training.is_done:
                folder.close()

    def close(self) -> None:
        for folder in self._folders.values():
            folder.close()

    def _open(self, name: str) -> "_EventFolder":
        if name not in self._folders:
            self._folders[name] = _EventFolder(self._out / name, name)
        return self._folders[name]


class _EventFolder:
    """What TensorBoard calls a run. It goes on from any files that are already there."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._writer: EventFileWriter | None = None
        self._last_steps: dict[str, int] = defaultdict(lambda: -1)  # by tag
        path.mkdir(parents=True, exist_ok=True)
        for file in sorted(path.glob("events.out.tfevents.*")):
            for event in LegacyEventFileLoader(str(file)).Load():
                self._note(event)

    def add(self, settings: Mapping[str, Any], curves: Curves) -> None:
        events = [] if self._last_steps[SETTINGS] == 0 else self._describe_settings(settings)
        by_step: dict[tuple[int, float], list[Summary.Value]] = defaultdict(list)
        for tag, curve in curves.items():
            for step, point in curve.items():
                if step > self._last_steps[tag]:
                    value = Summary.Value(tag=tag, simple_value=point.value)
                    by_step[step, point.time].append(value)
        for step, when in sorted(by_step):
            summary = Summary(value=by_step[step, when])
            events.append(Event(step=step, wall_time=when, summary=summary))
        if events:
            self._writer = self._writer or EventFileWriter(str(self._path))
            for event in events:
                self._writer.add_event(event)
                self._note(event)
            self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None

    def _note(self, event: Event) -> None:
        for value in event.summary.value:
            self._last_steps[value.tag] = event.step

    def _describe_settings(self, settings: Mapping[str, Any]) -> list[Event]:
        texts = {key: json.dumps(value, ensure_ascii=False) for key, value in settings.items()}
        cells = {k: texts[k] if isinstance(v, list) else v for k, v in settings.items()}
        code_block = "\n".join(f"    {key}: {text}" for key, text in texts.items())  # in Markdown
        summaries = hparams_pb(cells, trial_id=self._name), text_pb(SETTINGS, code_block)
        return [Event(wall_time=time.time(), summary=summary) for summary in summaries]
