"""The steps of a detection run."""

from hilum.pipeline.shared import FoldOutline, closing_steps, keys_of, masking_steps, sweep_steps
from hilum.pipeline.step import Step, step_key
from hilum.spec.detection import Detection, Detector
from hilum.spec.run import RunSpec


def detect_name(model: str, fold: str) -> str:
    return f"detect-{model}-{fold}"


def detection_steps(
    spec: RunSpec,
    index: Step,
    data_digest: str,
    folds: list[FoldOutline],
    lung_model: str | None = None,
) -> list[Step]:
    """Everything after `index`, each step after those that it needs."""
    task = spec.block(Detection)
    preparing, preprocess = masking_steps(task.preprocessing, index, data_digest, lung_model)
    per_fold = [
        step
        for fold in folds
        for model in task.models
        for step in _train_and_detect(spec, model, fold, keys_of(index, preprocess), lung_model)
    ]
    members = [step for step in per_fold if step.arguments["model"] in task.final_members]
    closing = closing_steps(spec, [index, preprocess], per_fold, members, task.final_members)
    return [*preparing, *per_fold, *closing]


def _train_and_detect(
    spec: RunSpec, model: Detector, fold: FoldOutline, data: dict[str, str], lung_model: str | None
) -> list[Step]:
    task = spec.block(Detection)
    design = model.design()
    recipe = task.preprocessing.for_key(lung_model), task.sampling, design
    sweep = sweep_steps(spec, model.name, fold, recipe, data)
    detect = Step(
        name=detect_name(model.name, fold.name),
        kind="detect",
        key=step_key("detect", sorted(step.key for step in sweep), fold.test_digest),
        needs=data | keys_of(*sweep),
        arguments={"model": model.name, "fold": fold.name},
        image="ensemble",
        runs_as="inference",
    )
    return [*sweep, detect]
