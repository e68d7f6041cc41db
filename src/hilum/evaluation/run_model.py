"""Scoring one model of a complete run on its test scans, for a comparison."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.errors import RefusalError, list_few
from hilum.evaluation.test_set import TestSet
from hilum.pipeline.step import Step
from hilum.runs.folder import RunFolder
from hilum.scoring.comparison import EvaluatedModel
from hilum.worker.context import Context

ONE_TRAINING = (
    "The interval covers the choice of test patients, and not the luck of a training. To see "
    "that, compare two models that differ only in their seed."
)


def evaluate_run_model(folder: RunFolder, model: str | None = None) -> EvaluatedModel:
    """Score the run's final model, or the named one, on each test scan."""
    metrics = folder.outcome().metrics
    if not metrics:
        raise RefusalError(f"The run {folder.title} has no score. `hilum status` says why.")
    model = model or metrics["final_model"]
    require_model(folder, model, [*metrics["models"]])
    with TemporaryDirectory() as scratch:
        test_set = TestSet.from_run(_rebuild_evaluate_context(folder, Path(scratch)))
        evaluated_model = test_set.evaluated_model(f"{folder.title}:{model}", model)
        partial = test_set.manifest.partial
    partly = f"The run {folder.title} is partial: {partial}." if partial else None
    caveats = [caveat for caveat in (metrics["caveat"], partly, ONE_TRAINING) if caveat]
    return replace(evaluated_model, caveats=caveats)


def require_model(folder: RunFolder, model: str, known: list[str]) -> None:
    if model not in known:
        names = list_few(known, limit=20)
        raise RefusalError(f"The run {folder.name} has no model '{model}'. It has: {names}.")


def _rebuild_evaluate_context(folder: RunFolder, scratch: Path) -> Context:
    """Rebuild the context that the run's evaluate step had."""
    keys = {step.name: step.key for step in folder.status().steps}
    step = Step(
        name="evaluate", kind="evaluate", key=keys["evaluate"], needs=keys, image="evaluate"
    )
    return Context(folder, step, scratch)
