"""The steps that apply an existing model: in a run that trains nothing, or to compare with it."""

from typing import NamedTuple

from hilum.pipeline.common_steps import map_step_keys
from hilum.pipeline.step import PREDICTION, Step, step_key
from hilum.spec.run import RunSpec


class AppliedModelRef(NamedTuple):
    """A model of which the index step keeps a copy."""

    task: str
    digest: str


def bind_to_model(step: Step, model: AppliedModelRef, suffix: str = "") -> Step:
    """Return a copy of `step` that uses the existing model's settings instead of the run's."""
    name, arguments = step.name + suffix, step.arguments | model._asdict()
    return step.model_copy(update={"name": name, "package": PREDICTION, "arguments": arguments})


def plan_predict(index: Step, preprocess: Step, *inputs: object) -> Step:
    return Step(
        name="predict",
        kind="predict",
        key=step_key("predict", preprocess.key, *inputs),
        needs=map_step_keys(index) | {"preprocess": preprocess.key},
        image="ensemble",
        runs_as="inference-shards",
    )


def plan_prediction_run(
    spec: RunSpec,
    model: AppliedModelRef,
    index: Step,
    preprocess: Step,
    outputs: str,
    scoring: str,
    *,
    explain: bool = False,
    measures: bool = False,
    threshold: float | None = None,
) -> list[Step]:
    """Plan the steps of a prediction run that follow `index`.

    `outputs` is a digest of the scans' paths and of the writers. `scoring` says what is scored.
    With `explain`, each prediction also keeps where the model looked. With `measures`, a further
    step outlines the marks that reach `threshold`.
    """
    predict = plan_predict(index, preprocess, model.digest)
    if explain:
        predict = plan_predict(index, preprocess, model.digest, "explain")
        predict.arguments["explain"] = True
    steps = [preprocess, predict]
    if measures:
        steps.append(
            Step(
                name="measure",
                kind="measure",
                key=step_key("measure", predict.key, threshold),
                needs=map_step_keys(index, *steps),
                arguments={"threshold": threshold},
                image="preprocess",
                runs_as="shards",
            )
        )
    collect = Step(
        name="collect",
        kind="collect",
        key=step_key("collect", steps[-1].key, outputs),
        needs=map_step_keys(index, *steps),
        arguments={"threshold": threshold},
        image="preprocess",
    )
    evaluate = Step(
        name="evaluate",
        kind="evaluate",
        key=step_key("evaluate", collect.key, scoring, spec.recipe()),
        needs=collect.needs | map_step_keys(collect),
        arguments={"scoring": scoring, "threshold": threshold},
        image="evaluate",
    )
    steps += [collect, evaluate]
    if spec.prediction and spec.prediction.writes_dicom:
        # Its key is this run's own: the store cannot tell what a destination has by now.
        key = step_key("deliver", index.key)
        steps.append(collect.model_copy(update={"name": "deliver", "kind": "deliver", "key": key}))
    return [bind_to_model(step, model) for step in steps]
