"""The steps that the plans of all tasks have."""

from typing import NamedTuple

from hilum.pipeline.step import VERSIONS, Step, step_key
from hilum.pipeline.sweeps import make_trial_settings, plan_short_sweep, train_name
from hilum.spec.lung_masks import LungMasking
from hilum.spec.run import RunSpec
from hilum.spec.training import TrainingSpec


class FoldOutline(NamedTuple):
    name: str
    fitting_digest: str  # of the training and validation scans and their labels
    test_digest: str
    start_digests: dict[str, str]  # of the first weights, for each model that is given some


class Outline(NamedTuple):
    """What a plan needs to know of the data."""

    data_digest: str  # of all scans and their labels
    folds: list[FoldOutline]
    lung_model: str | None = None  # its digest


def map_step_keys(*steps: Step) -> dict[str, str]:
    return {step.name: step.key for step in steps}


def plan_preprocess(settings: object, index: Step, data_digest: str) -> Step:
    return Step(
        name="preprocess",
        kind="preprocess",
        key=step_key("preprocess", VERSIONS["prepare"], settings, data_digest),
        needs=map_step_keys(index),
        image="preprocess",
        runs_as="shards",
    )


def plan_masking(settings: LungMasking, index: Step, outline: Outline) -> tuple[list[Step], Step]:
    """Return the steps that prepare the scans, and the one that later steps call `preprocess`.

    A lung model, given by its digest, needs torch and so is applied in a step of its own.
    """
    preprocess = plan_preprocess(settings.for_key(), index, outline.data_digest)
    if outline.lung_model is None:
        return [preprocess], preprocess
    mask = Step(
        name="mask",
        kind="mask",
        key=step_key("mask", preprocess.key, outline.lung_model),
        needs=map_step_keys(index, preprocess),
        image="ensemble",
        runs_as="inference",
    )
    return [preprocess, mask], mask.model_copy(update={"name": preprocess.name})


def plan_sweep(
    spec: RunSpec, model: str, fold: FoldOutline, recipe: object, needs: dict[str, str]
) -> list[Step]:
    """Plan a training or a trial per learning rate. `recipe` is the task's part of their keys."""

    def trainings(training: TrainingSpec) -> list[Step]:
        inputs = (
            spec.task,
            VERSIONS["prepare"],
            recipe,
            training.model_dump(exclude={"learning_rates", "trial_epochs"}),
            fold.start_digests.get(model),
            fold.fitting_digest,
        )
        return [
            Step(
                name=train_name(model, fold.name, rate),
                kind="train",
                key=step_key("train", inputs, rate),
                needs=needs,
                arguments={"model": model, "fold": fold.name, "rate": rate},
                image="train",
                runs_as="torchrun",
            )
            for rate in training.learning_rates
        ]

    full, brief = trainings(spec.training), make_trial_settings(spec.training)
    return plan_short_sweep(trainings(brief), full) if brief else full


def plan_final_steps(
    spec: RunSpec, data: list[Step], per_fold: list[Step], members: list[Step], *inputs: object
) -> list[Step]:
    """Plan the ensemble and evaluate steps.

    `data` begins with `index`. `members` are the steps that the final model is made from, and
    `inputs` any further settings that shape it.
    """
    ensemble = Step(
        name="ensemble",
        kind="ensemble",
        key=step_key(
            "ensemble",
            map_step_keys(*members),
            spec.settings.final_members,
            spec.data.caveat,
            *inputs,
        ),
        needs=map_step_keys(*data, *members),
        image="ensemble",
    )
    evaluate = Step(
        name="evaluate",
        kind="evaluate",
        key=step_key("evaluate", map_step_keys(*data[1:], *per_fold, ensemble), spec.recipe()),
        needs=map_step_keys(*data, *per_fold, ensemble),
        image="evaluate",
    )
    return [ensemble, evaluate]
