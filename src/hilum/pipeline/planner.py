"""What to do next: a pure function of the spec and of the results so far."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hilum.pipeline.step import Step
from hilum.pipeline.summaries import IndexSummary, PreprocessSummary
from hilum.spec.run import TrainingRun

# The summary of the finished step with this key, or None.
Summaries = Callable[[str], dict[str, Any] | None]


@dataclass(frozen=True)
class Plan:
    steps: list[Step]  # only `index` until that is done, as the rest depends on the data
    done: set[str]  # keys
    refusal: str | None = None

    @property
    def remaining(self) -> list[Step]:
        return [step for step in self.steps if step.key not in self.done]

    @property
    def ready(self) -> list[Step]:
        """Empty when the run is complete or refused."""
        if self.refusal:
            return []
        return [step for step in self.remaining if self.done.issuperset(step.needs.values())]


def index_step(run_id: str) -> Step:
    """Never shared between runs, so that each sees the source as it is now."""
    return Step(name="index", kind="index", key=f"steps/index/{run_id}", image="preprocess")


def make_plan(run: TrainingRun, run_id: str, summaries: Summaries) -> Plan:
    index = index_step(run_id)
    if (indexed := summaries(index.key)) is None:
        return Plan([index], set())
    outline = IndexSummary.model_validate(indexed)
    if outline.refusal:
        return Plan([index], {index.key}, outline.refusal)

    preprocess, *rest = (step.sized(run.spec.resources, outline.scans) for step in outline.steps)
    steps = [index, preprocess, *rest]
    done = {step.key for step in steps if summaries(step.key) is not None}
    if preprocess.key in done and not run.spec.data.allow_refused:
        return Plan(
            steps, done, PreprocessSummary.model_validate(summaries(preprocess.key)).refusal
        )
    return Plan(steps, done)
