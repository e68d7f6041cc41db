"""The controller's metrics: its own health, and a view of every TrainingRun's status."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hilum.controller.api import Object
from hilum.controller.display import StatusView
from hilum.monitoring.catalogue import CONTROLLER, MODELS, RUNS
from hilum.runs.status import StepState

TEMPLATE_LABEL = "hilum.dev/template"
PHASES = ("Running", "Waiting", "AwaitingReview", "Suspended", "Complete", "Failed")

Sample = tuple[str, list[str], float]  # a key of the catalogue, label values and a value


class ControllerMetrics:
    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        named = {key.removeprefix("controller_"): m[:2] for key, m in CONTROLLER.items()}
        self.leader = Gauge(*named["leader"], registry=registry)
        self.last_pass = Gauge(*named["last_pass_timestamp_seconds"], registry=registry)
        self.pass_duration = Histogram(*named["pass_duration_seconds"], registry=registry)
        self.pass_errors = Counter(*named["pass_errors_total"], registry=registry)
        self.watch_restarts = Counter(*named["watch_restarts_total"], registry=registry)


class RunCollector(Collector):
    """A stateless collector, which reads the runs' current status at each scrape."""

    def __init__(self, runs: Callable[[], list[Object]]) -> None:
        self._runs = runs

    def collect(self) -> Iterable[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {
            key: (CounterMetricFamily if m.kind == "counter" else GaugeMetricFamily)(
                m.name, m.help, labels=m.labels
            )
            for key, m in (RUNS | MODELS).items()
        }
        now = datetime.now(UTC)
        for run in self._runs():
            if not run.get("status", {}).get("observedGeneration"):  # not yet reconciled
                continue
            for key, labels, value in _samples(run, now):
                families[key].add_metric([run["metadata"]["name"], *labels], value)
        return families.values()


def _samples(run: Object, now: datetime) -> Iterator[Sample]:
    status, metadata = StatusView.model_validate(run["status"]), run["metadata"]
    usage, created = status.usage, datetime.fromisoformat(metadata["creationTimestamp"])
    template = metadata.get("labels", {}).get(TEMPLATE_LABEL, metadata["name"])

    yield "run_info", [template, status.reason or ""], 1
    yield from (("run_phase", [phase], phase == status.phase) for phase in PHASES)
    yield from (("run_steps", [state], usage.steps.get(state, 0)) for state in get_args(StepState))
    yield "run_start_timestamp_seconds", [], created.timestamp()
    yield "run_duration_seconds", [], ((usage.ended or now) - created).total_seconds()
    yield from (("run_step_seconds_total", [kind], s) for kind, s in usage.step_seconds.items())
    yield "run_queue_wait_seconds_total", [], usage.wait_seconds_at(now)
    yield "run_gpu_seconds_total", [], usage.gpu_seconds_at(now)
    yield "run_retries_total", [], usage.retries
    yield "run_disruptions_total", [], usage.disruptions
    yield "run_cache_hits_total", [], usage.cache_hits
    yield from (("run_scans", [outcome], count) for outcome, count in usage.scans.items())
    yield from (("run_validation_score", [m], s) for m, s in usage.validation_scores.items())

    for model in status.results:
        labels = [template, model.name, str(model.final).lower(), str(bool(status.caveat)).lower()]
        yield from ((f"model_{name}_ratio", labels, value) for name, value in model.scores.items())
        yield "model_score_ratio", labels, model.score
        if model.interval:
            for bound, value in zip(("lower", "upper"), model.interval, strict=True):
                yield "model_score_bound_ratio", [*labels, bound], value
        for point, value in model.froc.items():
            yield "model_froc_sensitivity_ratio", [*labels, point], value
