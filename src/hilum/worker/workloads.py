"""How much work a step is, and which other steps go at the same pace."""

from typing import Any, NamedTuple

from hilum.datasets.manifest import Fold, Manifest
from hilum.pipeline.step import Step, digest
from hilum.pipeline.sweeps import get_training_settings
from hilum.spec.run import RunSpec
from hilum.task import find_task

# A model's settings that change its weights, and not the time that a sample takes.
COSTLESS = ("seed", "rate_factor", "steps_factor", "weights", "candidates_from")
CACHED_BY_SCAN = ("preprocess", "mask", "predict", "measure")


class Workload(NamedTuple):
    """The size of a step. It takes a fixed time, plus a time for each unit of its amounts."""

    profile_key: str  # a digest of all that sets the pace
    amounts: dict[str, float]
    output_grows_with: str | None = None  # one of the amounts


def compute_workload(spec: RunSpec, step: Step, manifest: Manifest) -> Workload:
    profile_key = digest(step.kind, spec.task, bool(step.gpus), _select_pace_settings(spec, step))
    fold = manifest.fold(step.arguments["fold"]) if "fold" in step.arguments else None
    if fold and step.kind == "train":
        training = get_training_settings(spec, step)
        samples = training.total_steps * training.batch_size
        searched = count_scans_between_epochs(spec, step, fold, range(1, training.epochs + 1))
        return Workload(profile_key, {"samples": samples, "scans": searched})
    if fold:
        plan = find_task(spec.task).plan
        scans = len(plan.scans_read(step, fold))
        return Workload(
            profile_key, {"scans": scans}, "scans" if plan.stores_each_scan(step) else None
        )
    if step.kind == "ensemble":
        return Workload(profile_key, {"folds": len(manifest.folds)}, "folds")
    if step.kind in (*CACHED_BY_SCAN, "collect") or "model" in step.arguments:
        return Workload(profile_key, {"scans": len(manifest.cases)}, "scans")
    if step.kind == "deliver":
        return Workload(profile_key, {"scans": len(manifest.cases)})
    return Workload(profile_key, {})


def is_measured_by_sampling(step: Step) -> bool:
    """Tell whether `hilum plan` measures the step by doing a little of it."""
    return step.kind == "preprocess" and not step.package


def count_scans_between_epochs(spec: RunSpec, step: Step, fold: Fold, epochs: range) -> int:
    """Count the scans that a training validates on and mines at the ends of `epochs`."""
    mined = find_task(spec.task).plan.mined_scans(spec.settings, step.arguments["model"], fold)
    last = get_training_settings(spec, step).epochs
    return sum(len(fold.validation) + (mined if epoch < last else 0) for epoch in epochs)


def _select_pace_settings(spec: RunSpec, step: Step) -> Any:
    if step.package:  # it applies a model that exists
        return step.arguments.get("digest")
    settings = spec.settings
    if step.kind == "mask":
        return settings.preprocessing
    models = settings.models
    if named := step.arguments.get("model"):
        models = [m for m in models if m.name in (named, settings.model(named).relies_on)]
    designs = [model.design(*COSTLESS) for model in models]
    if step.kind != "train":
        return settings.preprocessing, designs, None if named else settings.ensemble
    patch = find_task(spec.task).plan.patch_size(settings)
    return settings.preprocessing, designs, patch, spec.training.precision
