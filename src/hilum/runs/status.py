"""How far a run has come, as both runners keep it in the store."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from hilum.monitoring.progress import Progress, TrainingProgress
from hilum.pipeline.summaries import DeliverSummary, EvaluateSummary, PromoteSummary, Summaries
from hilum.runs.planner import RunPlan
from hilum.spec.base import Block

Phase = Literal[
    "Running", "Waiting", "AwaitingReview", "Suspended", "Complete", "Failed", "Stopped", "Lost"
]
StepState = Literal["Pending", "Waiting", "Running", "Done", "Failed"]
ACTIVE = ("Waiting", "Running")  # the states of a step that has a Job
REMARKING_STEPS = ("index", "evaluate", "deliver")


class StepStatus(BaseModel):
    name: str
    key: str
    state: StepState = "Pending"  # Waiting: it has a Job, but no running pod
    cached: bool = False
    reason: str | None = None
    message: str | None = None
    progress: str | None = None  # in words
    training: TrainingProgress | None = None
    attempt: int = 0
    failures: int = 0  # attempts that cost a retry
    disruptions: list[str] = []  # as ATTEMPT/POD, so that each is counted once
    not_before: datetime | None = None  # of the next attempt
    started: datetime | None = None
    finished: datetime | None = None

    @property
    def seconds(self) -> int | None:
        if not (self.started and self.finished):
            return None
        return round((self.finished - self.started).total_seconds())

    def become(
        self, state: StepState, reason: str | None = None, message: str | None = None
    ) -> None:
        self.state, self.reason, self.message, self.not_before = state, reason, message, None
        self.show(Progress())

    def show(self, progress: Progress) -> None:
        self.progress, self.training = progress.describe() or None, progress.training


class Usage(Block):
    """What the run has used and achieved so far, which the controller exports as metrics."""

    steps: dict[str, int] = {}
    """How many steps are in each state."""
    gpus: int = 0
    """GPUs that its running Jobs hold."""
    as_of: datetime | None = None
    """When `steps` or `gpus` last changed."""
    gpu_seconds: float = 0
    """GPU time used until `asOf`."""
    wait_seconds: float = 0
    """Time that Jobs had no running pod, until `asOf`."""
    ended: datetime | None = None
    """When the run completed or failed."""
    step_seconds: dict[str, int] = {}
    """Time that finished steps took, by kind."""
    retries: int = 0
    """Steps tried again after a failure."""
    disruptions: int = 0
    """Evictions, preemptions and lost nodes."""
    cache_hits: int = 0
    """Steps that earlier runs had done."""
    scans: dict[str, int] = {}
    """How many scans were accepted and refused."""
    validation_scores: dict[str, float] = {}
    """Each model's best validation score so far, averaged over folds."""

    model_config = ConfigDict(frozen=False)

    def gpu_seconds_at(self, now: datetime) -> float:
        return self.gpu_seconds + self.gpus * self._seconds_until(now)

    def wait_seconds_at(self, now: datetime) -> float:
        return self.wait_seconds + self.steps.get("Waiting", 0) * self._seconds_until(now)

    def _seconds_until(self, now: datetime) -> float:
        return max((now - (self.as_of or now)).total_seconds(), 0)


class RunStatus(BaseModel):
    format_version: Literal[1] = 1
    name: str
    id: str
    phase: Phase = "Running"
    reason: str | None = None
    message: str | None = None
    model: str | None = None
    report: str | None = None
    review: str | None = None  # the page of heat maps
    predictions: str | None = None  # the folder of a run that trains nothing
    dicom: str | None = None  # the folder of its DICOM results
    remark: str | None = None  # on those predictions
    metrics: dict[str, Any] | None = None
    promotion: PromoteSummary | None = None
    steps: list[StepStatus] = []
    usage: Usage = Field(default_factory=Usage)  # kept by the controller
    images: dict[str, str] = {}  # that a run on a cluster started with
    retry: int = 0  # the value of spec.retry that was last acted on
    heartbeat: datetime | None = None  # of a local runner

    def follow(self, plan: RunPlan, now: datetime) -> None:
        """List the plan's steps, and mark those that have a result."""
        known = {step.name: step for step in self.steps}
        self.steps = [known.get(s.name) or StepStatus(name=s.name, key=s.key) for s in plan.steps]
        for number, (step, planned) in enumerate(zip(self.steps, plan.steps, strict=True)):
            if step.key != planned.key:  # other layers were chosen
                step = StepStatus(name=step.name, key=planned.key, attempt=step.attempt + 1)
                self.steps[number] = step
            if step.state != "Done" and step.key in plan.done:
                step.become("Done")
                step.cached, step.finished = step.started is None, now

    def settle(self, plan: RunPlan, summaries: Summaries, store_uri: str) -> bool:
        """Record the plan's outputs, and tell whether the run is complete or awaits review."""
        self.review = f"{store_uri}/{plan.review.page}" if plan.review else None
        self.model = self.report = self.metrics = self.promotion = None
        if plan.awaited and not plan.ready:
            self.phase, self.reason = "AwaitingReview", "LayersNeeded"
            self.message = f"{plan.awaited} `hilum review {self.name}` saves the heat maps."
        elif not plan.remaining:
            ends = {step.name: summaries(step.key) for step in plan.steps}
            remarks = [(ends.get(name) or {}).get("remark") for name in REMARKING_STEPS]
            self.phase, self.remark = "Complete", " ".join(filter(None, remarks)) or None
            if "evaluate" in ends:  # or else a server had no scan
                summary = EvaluateSummary.model_validate(ends["evaluate"])
                self.metrics, self.model = summary.metrics, f"{store_uri}/{summary.model}"
                self.report = f"{store_uri}/{summary.report}"
                self.predictions = summary.predictions and f"{store_uri}/{summary.predictions}"
            if "deliver" in ends:
                self.dicom = DeliverSummary.model_validate(ends["deliver"]).folder
            if "promote" in ends:
                self.promotion = PromoteSummary.model_validate(ends["promote"])
        else:
            return False
        return True
