"""The steps of a detection run."""

from typing import TYPE_CHECKING

from hilum.pipeline.common_steps import (
    FoldOutline,
    Outline,
    map_step_keys,
    plan_final_steps,
    plan_masking,
    plan_sweep,
)
from hilum.pipeline.step import Step, step_key
from hilum.scoring.metric import CPM
from hilum.spec.detection import SCANS_AHEAD, Detection
from hilum.spec.run import RunSpec, TrainingRun
from hilum.task import Plan

if TYPE_CHECKING:
    from hilum.datasets.manifest import Fold

VERSIONS = {"detect": 3}


def detect_name(model: str, fold: str) -> str:
    return f"detect-{model}-{fold}"


def propose_name(model: str, fold: str) -> str:
    return f"propose-{model}-{fold}"


class DetectionPlan(Plan[Detection]):
    METRIC = CPM

    def steps(self, run: TrainingRun, index: Step, outline: Outline) -> list[Step]:
        spec, settings = run.spec, run.spec.block(Detection)
        preparing, preprocess = plan_masking(settings.preprocessing, index, outline)
        data, lungs = map_step_keys(index, preprocess), outline.lung_model
        per_fold = [step for fold in outline.folds for step in _plan_fold(spec, fold, data, lungs)]
        members = [step for step in per_fold if step.arguments["model"] in settings.final_members]
        rate = settings.model_dump(include={"false_positives_per_scan"}, exclude_defaults=True)
        final = plan_final_steps(spec, [index, preprocess], per_fold, members, *rate.values())
        return [*preparing, *per_fold, *final]

    def scans_at_once(self, settings: Detection) -> int:
        return settings.sampling.scans_at_once + SCANS_AHEAD

    def patch_size(self, settings: Detection) -> list[int]:
        return settings.sampling.patch_voxels

    def mined_scans(self, settings: Detection, model: str, fold: "Fold") -> int:
        if settings.model(model).candidates_from:
            return 0
        return min(settings.sampling.mined_scans, len(fold.training))

    def scans_read(self, step: Step, fold: "Fold") -> list[str]:
        return (fold.training if "proposes" in step.arguments else fold.test) + fold.validation

    def stores_each_scan(self, step: Step) -> bool:
        return True


PLAN = DetectionPlan()


def _plan_fold(
    spec: RunSpec, fold: FoldOutline, data: dict[str, str], lung_model: str | None
) -> list[Step]:
    """Plan one fold. A reducer takes candidates only from this fold's own generator."""
    task = spec.block(Detection)
    generators = {model.candidates_from for model in task.models}
    steps: list[Step] = []
    detecting: dict[str, Step] = {}
    proposing: dict[str, Step] = {}
    for model in sorted(task.models, key=lambda model: model.candidates_from is not None):
        recipe: list[object] = [task.preprocessing.for_key(lung_model), task.sampling]
        needs, search = data, []
        if model.candidates_from:
            candidates = proposing[model.candidates_from]
            recipe.append(candidates.key)
            needs = candidates.needs | map_step_keys(candidates)
            search.append(detecting[model.candidates_from])
        sweep = plan_sweep(
            spec, model.name, fold, [*recipe, model.design("candidates_from")], needs
        )
        trained = sorted(step.key for step in sweep)
        detect = detecting[model.name] = Step(
            name=detect_name(model.name, fold.name),
            kind="detect",
            key=step_key("detect", trained, fold.test_digest, versions=VERSIONS),
            needs=data | map_step_keys(*sweep, *search),
            arguments={"model": model.name, "fold": fold.name},
            image="ensemble",
            runs_as="inference",
        )
        steps += [*sweep, detect]
        if model.name in generators:
            proposing[model.name] = detect.model_copy(
                update={
                    "name": propose_name(model.name, fold.name),
                    "key": step_key("detect", trained, "proposes", versions=VERSIONS),
                    "arguments": detect.arguments | {"proposes": True},
                }
            )
            steps.append(proposing[model.name])
    return steps
