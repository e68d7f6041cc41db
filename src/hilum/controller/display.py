"""What kubectl shows: a small view of a run's status."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from hilum.controller.api import Object
from hilum.monitoring.progress import format_duration
from hilum.pipeline.summaries import PromoteSummary, PromotionReason
from hilum.runs.headline import find_headline_metric, format_headline
from hilum.runs.status import ACTIVE, Phase, RunStatus, StepState, StepStatus, Usage
from hilum.scoring.metric import CPM
from hilum.spec.base import Block

MOST_STEPS = 50
LONGEST_MESSAGE = 1000
LONGEST_STEP_MESSAGE = 300
SCORES = ("cpm", "accuracy", "sensitivity", "specificity", "dice")
STEP_PRIORITY = ["Failed", "Running", "Waiting", "Pending", "Done"]
# The phases in which each condition holds. Flux and Helm 4 judge a resource by the last three.
CONDITIONS = {phase: [phase] for phase in ("Complete", "Failed", "Suspended", "AwaitingReview")} | {
    "Ready": ["Complete"],
    "Reconciling": ["Running", "Waiting"],
    "Stalled": ["Failed"],
}


class Condition(Block):
    type: str
    """Complete, Failed, Suspended or AwaitingReview; or Ready, Reconciling or Stalled."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """One word for why."""
    message: str
    """What happened, and what to change."""
    last_transition_time: str
    """When its status last changed."""
    observed_generation: int
    """The generation of the spec that it was set for."""


class StepView(Block):
    name: str
    """As in `hilum logs --step`."""
    state: StepState
    """Waiting means that it has a Job and no running pod."""
    cached: bool = False
    """Whether an earlier run had done it."""
    reason: str | None = None
    """One word for what is wrong."""
    message: str | None = None
    """What happened, and what to change."""
    progress: str | None = None
    """What it last reported."""
    failures: int = 0
    """Attempts that cost a retry."""


class ModelView(Block):
    name: str
    """As in the spec, or `ensemble`."""
    final: bool = False
    """Whether this is the run's own model."""
    scores: dict[str, float]
    """Those of cpm, accuracy, sensitivity, specificity and dice that it has."""
    score: float
    """The task's main test score: CPM, accuracy or Dice."""
    interval: list[float] | None = None
    """The bounds of the score's 95% confidence interval, if there are enough test patients."""
    froc: dict[str, float] = {}
    """Sensitivity by false positives per scan."""


class PromotionView(Block):
    name: str
    """The stable name."""
    outcome: Literal["Promoted", "Kept"]
    """Whether this run moved the name to its model."""
    reason: PromotionReason
    """One word for why."""
    message: str
    """Why, with the figures."""
    gain: float | None = None
    """The new model's score minus the current one's, on the patients that neither has seen."""
    interval: list[float] | None = None
    """The bounds of the gain's paired 95% confidence interval."""


class StatusView(Block):
    phase: Phase
    """Running, Waiting, AwaitingReview, Suspended, Complete or Failed."""
    observed_generation: int
    """The generation of the spec that this status is for."""
    conditions: list[Condition]
    """For `kubectl wait`."""
    reason: str | None = None
    """One word for what is wrong."""
    message: str | None = None
    """What happened, and what to change."""
    id: str | None = None
    """NAME/ID names this run in the store."""
    current_step: str | None = None
    """The first training that is under way, or else the first step."""
    progress: str | None = None
    """Steps that are done, of all steps."""
    trained: str | None = None
    """The share of the current training that is done, in percent."""
    time_left: str | None = None
    """An estimate of the time until the current training ends."""
    score: str | None = None
    """The headline score, or `none` if a run that trains nothing had nothing to score."""
    caveat: str | None = None
    """What to keep in mind about the score."""
    no_interval_reason: str | None = None
    """Why the score has no 95% interval."""
    model: str | None = None
    """URI of the final model."""
    report: str | None = None
    """URI of the report."""
    review: str | None = None
    """URI of the page of heat maps."""
    predictions: str | None = None
    """URI of the folder that a run that trains nothing wrote."""
    dicom: str | None = None
    """URI of the folder of its DICOM results."""
    remark: str | None = None
    """How many of its scans have a result, which are scored, and what was fetched and sent."""
    promotion: PromotionView | None = None
    """The promotion gate's decision."""
    results: list[ModelView] = []
    """Each model's scores on the test patients."""
    usage: Usage = Usage()
    steps: list[StepView] = []
    """At most 50, failed and running ones before others. `hilum status` lists all."""


def build_status_view(status: RunStatus, resource: Object, now: datetime) -> Object:
    generation = resource["metadata"]["generation"]
    active = [step for step in status.steps if step.state in ACTIVE]
    current = min(active, key=lambda step: step.training is None, default=None)
    training = current.training if current else None
    done = sum(step.state == "Done" for step in status.steps)
    ranked = sorted(status.steps, key=lambda step: STEP_PRIORITY.index(step.state))
    chosen = {step.name for step in ranked[:MOST_STEPS]}
    score = "none" if status.predictions else None
    if status.metrics:
        score = format_headline(status.metrics)
    shown = StatusView(
        phase=status.phase,
        observed_generation=generation,
        conditions=list(
            _build_conditions(status.phase, status.reason, status.message, resource, now)
        ),
        reason=status.reason,
        message=status.message and status.message[:LONGEST_MESSAGE],
        id=status.id,
        current_step=current.name if current else None,
        progress=f"{done}/{len(status.steps)}" if len(status.steps) > 1 else None,
        trained=training.describe_share() if training else None,
        time_left=format_duration(training.seconds_left) if training else None,
        score=score,
        caveat=_caveat(status.metrics) if status.metrics else None,
        no_interval_reason=status.metrics.get("no_interval_reason") if status.metrics else None,
        model=status.model,
        report=status.report,
        review=status.review,
        predictions=status.predictions,
        dicom=status.dicom,
        remark=status.remark,
        promotion=_build_promotion_view(status.promotion) if status.promotion else None,
        results=list(_build_model_views(status.metrics)) if status.metrics else [],
        usage=status.usage,
        steps=[_build_step_view(step) for step in status.steps if step.name in chosen],
    )
    return shown.model_dump(mode="json", exclude_defaults=True)


def build_condition_patch(resource: Object, now: datetime) -> list[Object]:
    """Build the patch that gives an ended run any conditions that it lacks. It may be empty."""
    shown = resource["status"]
    if {condition["type"] for condition in shown["conditions"]} >= CONDITIONS.keys():
        return []
    built = _build_conditions(
        shown["phase"], shown.get("reason"), shown.get("message"), resource, now
    )
    version = resource["metadata"]["resourceVersion"]
    return [
        {"op": "test", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status/conditions", "value": [c.model_dump() for c in built]},
    ]


def _caveat(metrics: Object) -> str | None:
    partial = f"It comes from only {metrics['partial']}." if metrics.get("partial") else None
    return " ".join(filter(None, (metrics["caveat"], partial))) or None


def _build_model_views(metrics: Object) -> Iterator[ModelView]:
    metric = find_headline_metric(metrics)
    for name, model in metrics["models"].items():
        figures = model | model.get("candidates", {})
        yield ModelView(
            name=name,
            final=name == metrics["final_model"],
            scores={key: figures[key] for key in SCORES if isinstance(figures.get(key), float)},
            score=model[metric.key],
            interval=model[f"{metric.key}_ci"],
            froc=model["sensitivity"] if metric == CPM else {},
        )


def _build_promotion_view(decision: PromoteSummary) -> PromotionView:
    figures = decision.comparison or {}
    return PromotionView(
        **decision.model_dump(exclude={"comparison"}),
        gain=figures.get("difference"),
        interval=figures.get("interval"),
    )


def _build_step_view(step: StepStatus) -> StepView:
    message = step.message and step.message[:LONGEST_STEP_MESSAGE]
    return StepView(**step.model_dump(include=set(StepView.model_fields)) | {"message": message})


def _build_conditions(
    phase: Phase, reason: str | None, message: str | None, resource: Object, now: datetime
) -> Iterator[Condition]:
    earlier = resource.get("status", {}).get("conditions", [])
    since = {(c["type"], c["status"]): c["lastTransitionTime"] for c in earlier}
    for kind, phases in CONDITIONS.items():
        holds = phase in phases
        explains = holds or kind == "Ready"
        value: Literal["True", "False"] = "True" if holds else "False"
        yield Condition(
            type=kind,
            status=value,
            reason=reason if explains and reason else phase,
            message=(message or "")[:LONGEST_MESSAGE] if explains else "",
            last_transition_time=since.get((kind, value), f"{now:%Y-%m-%dT%H:%M:%SZ}"),
            observed_generation=resource["metadata"]["generation"],
        )
