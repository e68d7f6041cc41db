"""The steps of a detection run."""

from collections.abc import Iterator
from typing import NamedTuple

from hilum.pipeline.step import VERSIONS, Step, step_key
from hilum.spec.detection import Detector
from hilum.spec.run import RunSpec


class FoldOutline(NamedTuple):
    name: str
    fitting_digest: str  # of the training and validation scans and their labels
    test_digest: str
    start_digests: dict[str, str]  # of each warm-started model's first weights


def train_name(model: str, fold: str, rate: float) -> str:
    return f"train-{model}-{fold}-{rate!r}"


def detect_name(model: str, fold: str) -> str:
    return f"detect-{model}-{fold}"


def detection_steps(
    spec: RunSpec, index: Step, data_digest: str, folds: list[FoldOutline]
) -> list[Step]:
    """Everything after `index`, each step after those that it needs."""
    preprocess = Step(
        name="preprocess",
        kind="preprocess",
        key=step_key("preprocess", _preparation(spec), data_digest),
        needs=_keys(index),
        image="preprocess",
        runs_as="shards",
    )
    data = _keys(index, preprocess)
    per_fold = [
        step
        for fold in folds
        for model in spec.detection.models
        for step in _train_and_detect(spec, model, fold, data)
    ]
    members = [s for s in per_fold if s.arguments["model"] in spec.detection.final_members]
    ensemble = Step(
        name="ensemble",
        kind="ensemble",
        key=step_key("ensemble", _keys(*members), spec.detection.final_members, spec.data.caveat),
        needs=data | _keys(*members),
        image="ensemble",
    )
    evaluate = Step(
        name="evaluate",
        kind="evaluate",
        key=step_key("evaluate", _keys(preprocess, *per_fold, ensemble), spec.recipe()),
        needs=data | _keys(*per_fold, ensemble),
        image="evaluate",
    )
    return [preprocess, *per_fold, ensemble, evaluate]


def _train_and_detect(
    spec: RunSpec, model: Detector, fold: FoldOutline, data: dict[str, str]
) -> Iterator[Step]:
    recipe = (
        _preparation(spec),
        spec.detection.sampling,
        model.model_dump(exclude={"name", "start_from"}),
        fold.start_digests.get(model.name),
        spec.training.model_dump(exclude={"learning_rates"}),
    )
    sweep = [
        Step(
            name=train_name(model.name, fold.name, rate),
            kind="train",
            key=step_key("train", recipe, fold.fitting_digest, rate),
            needs=data,
            arguments={"model": model.name, "fold": fold.name, "rate": rate},
            image="train",
            runs_as="torchrun",
        )
        for rate in spec.training.learning_rates
    ]
    yield from sweep
    yield Step(
        name=detect_name(model.name, fold.name),
        kind="detect",
        key=step_key("detect", sorted(step.key for step in sweep), fold.test_digest),
        needs=data | _keys(*sweep),
        arguments={"model": model.name, "fold": fold.name},
        image="ensemble",
        runs_as="inference",
    )


def _preparation(spec: RunSpec) -> object:
    return VERSIONS["prepare"], spec.detection.preprocessing


def _keys(*steps: Step) -> dict[str, str]:
    return {step.name: step.key for step in steps}
