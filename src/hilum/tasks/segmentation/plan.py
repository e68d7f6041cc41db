"""The steps of a segmentation run."""

from typing import TYPE_CHECKING

from hilum.pipeline.common_steps import (
    FoldOutline,
    Outline,
    map_step_keys,
    plan_final_steps,
    plan_preprocess,
    plan_sweep,
)
from hilum.pipeline.step import Step, step_key
from hilum.scoring.metric import Metric
from hilum.spec.run import RunSpec, TrainingRun
from hilum.spec.segmentation import Segmentation
from hilum.task import Plan

if TYPE_CHECKING:
    from hilum.datasets.manifest import Manifest

VERSIONS = {"segment": 3}


def segment_name(fold: str) -> str:
    return f"segment-{fold}"


class SegmentationPlan(Plan[Segmentation]):
    METRIC = Metric("dice", "Dice")

    def steps(self, run: TrainingRun, index: Step, outline: Outline) -> list[Step]:
        spec = run.spec
        preprocess = plan_preprocess(
            spec.block(Segmentation).preparation, index, outline.data_digest
        )
        data = map_step_keys(index, preprocess)
        per_fold = [step for fold in outline.folds for step in _plan_fold(spec, fold, data)]
        return [
            preprocess,
            *per_fold,
            *plan_final_steps(spec, [index, preprocess], per_fold, per_fold),
        ]

    def label_names(self, settings: Segmentation, manifest: "Manifest") -> list[str]:
        return settings.label_names


PLAN = SegmentationPlan()


def _plan_fold(spec: RunSpec, fold: FoldOutline, data: dict[str, str]) -> list[Step]:
    task, trainings = spec.block(Segmentation), []
    for model in task.models:
        recipe = task.preparation, task.augmentation, model.design("refine")
        trainings += plan_sweep(spec, model.name, fold, recipe, data)
    # One step for all models, since an ensemble needs their probabilities, which are too large
    # to store.
    segment = Step(
        name=segment_name(fold.name),
        kind="segment",
        key=step_key(
            "segment", map_step_keys(*trainings), task, fold.test_digest, versions=VERSIONS
        ),
        needs=data | map_step_keys(*trainings),
        arguments={"fold": fold.name},
        image="ensemble",
        runs_as="inference",
    )
    return [*trainings, segment]
