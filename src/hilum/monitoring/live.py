"""A step's live metrics, read off its log, so that the work itself knows nothing of Prometheus."""

import json
import time
from contextlib import suppress
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

from hilum.monitoring.catalogue import LIVE

TRAINING_FIELDS = {
    "done": "training_steps_done",
    "total": "training_steps_planned",
    "loss": "training_loss",
    "learning_rate": "training_learning_rate",
    "samples_per_s": "training_samples_per_second",
    "data_wait_share": "training_data_wait_ratio",
    "gpu_memory_bytes": "training_gpu_memory_bytes",
}


class LiveMetrics:
    """A series appears with its first value, so no panel shows a zero that was never measured."""

    def __init__(self, run: str, step: str) -> None:
        disable_created_metrics()
        self.registry, self._labels = CollectorRegistry(), (run, step)
        scans = LIVE["preprocess_scans_total"]
        self._scans = Counter(scans.name, scans.help, scans.labels, registry=self.registry)
        self._gauges = {
            key: Gauge(metric.name, metric.help, metric.labels, registry=self.registry)
            for key, metric in LIVE.items()
            if metric.kind == "gauge"
        }

    def read(self, line: str) -> None:
        with suppress(json.JSONDecodeError):  # a library's own output
            self._take(json.loads(line))

    def _take(self, event: Any) -> None:
        match event:
            case {"event": "progress", "activity": activity}:
                self._set("step_last_progress_timestamp_seconds", time.time())
                if activity == "training":
                    for field in TRAINING_FIELDS.keys() & event.keys():
                        self._set(TRAINING_FIELDS[field], event[field])
                    for part, loss in event["parts"].items():
                        self._set("training_loss_part", loss, part)
            case {"event": "training begins", "checkpoint_interval_s": interval_s}:
                self._set("training_checkpoint_interval_seconds", interval_s)
                self._set("training_last_checkpoint_timestamp_seconds", time.time())
                self._set("step_last_progress_timestamp_seconds", time.time())
            case {"event": "checkpoint saved"}:
                self._set("training_last_checkpoint_timestamp_seconds", time.time())
            case {"event": "validated", "score": score}:
                self._set("training_validation_score", score)
            case {"event": "prepared", "refusal": refusal}:
                self._scans.labels(*self._labels, "refused" if refusal else "accepted").inc()

    def _set(self, key: str, value: float, *labels: str) -> None:
        self._gauges[key].labels(*self._labels, *labels).set(value)
