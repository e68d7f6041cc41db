"""The steps of a classification run, and the choice of layers that the last of them wait for."""

from itertools import product
from typing import TYPE_CHECKING

from hilum.errors import list_few
from hilum.pipeline.common_steps import (
    FoldOutline,
    Outline,
    map_step_keys,
    plan_final_steps,
    plan_masking,
    plan_sweep,
)
from hilum.pipeline.step import Step, digest, step_key
from hilum.pipeline.summaries import ReviewSummary, Summaries
from hilum.scoring.metric import Metric
from hilum.spec.classification import Classification, Classifier
from hilum.spec.run import RunSpec, TrainingRun
from hilum.task import Plan, Revision

if TYPE_CHECKING:
    from hilum.datasets.manifest import Fold, Manifest

VERSIONS = {"features": 1, "explain": 2, "review": 2, "fuse": 2}


def features_name(model: str) -> str:
    return f"features-{model}"


def explain_name(model: str, fold: str) -> str:
    return f"explain-{model}-{fold}"


def fuse_name(fold: str) -> str:
    return f"fuse-{fold}"


class ClassificationPlan(Plan[Classification]):
    METRIC = Metric("accuracy", "accuracy", unit="slices or whole scans")
    STEPS_STAGING_A_FOLD = ("explain", "fuse")

    def steps(self, run: TrainingRun, index: Step, outline: Outline) -> list[Step]:
        return _plan_with_measured_layers(run, index, outline)

    def revise(self, settings: Classification, steps: list[Step], summaries: Summaries) -> Revision:
        """Give the fusions the layers that the spec names, and wait for any that it must."""
        steps = apply_layer_choices(steps, settings)
        summary = next((summaries(step.key) for step in steps if step.kind == "review"), None)
        if summary is None:
            return Revision(steps)
        review = ReviewSummary.model_validate(summary)
        return Revision(steps, review, find_missing_choice(settings, review))

    def label_names(self, settings: Classification, manifest: "Manifest") -> list[str]:
        return manifest.classes

    def scans_read(self, step: Step, fold: "Fold") -> list[str]:
        return fold.validation + fold.test


PLAN = ClassificationPlan()


def _plan_with_measured_layers(run: TrainingRun, index: Step, outline: Outline) -> list[Step]:
    spec, task = run.spec, run.spec.block(Classification)
    folds, lung_model = outline.folds, outline.lung_model
    preparing, preprocess = plan_masking(task.preprocessing, index, outline)
    data = map_step_keys(index, preprocess)
    frozen = {
        m.name: _plan_features(task, m, folds[0], data) for m in task.models if not m.fine_tune
    }
    per_model = list(frozen.values())
    for fold, model in product(folds, task.models):
        if model.fine_tune:
            sweep = _plan_training(spec, model, fold, data, lung_model)
            per_model += [*sweep, _plan_explain(task, model, fold, data, sweep)]
        else:
            per_model.append(_plan_explain(task, model, fold, data, [frozen[model.name]]))
    members = [step for step in per_model if step.arguments["model"] in task.final_members]
    explained = map_step_keys(*(step for step in members if step.kind == "explain"))
    title = run.metadata.name, run.metadata.namespace  # the page's commands name the run
    review = Step(
        name="review",
        kind="review",
        key=step_key("review", explained, title, spec.recipe(), versions=VERSIONS),
        needs=data | explained,
        image="evaluate",
    )
    fusions = []
    for fold in folds:
        own = map_step_keys(*(s for s in members if s.arguments.get("fold") in (fold.name, None)))
        fusions.append(
            Step(
                name=fuse_name(fold.name),
                kind="fuse",
                key=step_key("fuse", own, task.final_members, versions=VERSIONS),
                needs=data | own | map_step_keys(review),
                arguments={"fold": fold.name, "layers": {}},
                image="ensemble",
                runs_as="inference",
            )
        )
    closing = plan_final_steps(spec, [index, preprocess], per_model + fusions, fusions)
    return [*preparing, *per_model, review, *fusions, *closing]


def _plan_features(
    task: Classification, model: Classifier, fold: FoldOutline, data: dict[str, str]
) -> Step:
    """Plan a frozen member's one pass over the data. It is the same for any fold and split."""
    weights = fold.start_digests.get(model.name)
    inputs = model.design("weights") if weights else model.design(), weights
    return Step(
        name=features_name(model.name),
        kind="features",
        key=step_key(
            "features", data["preprocess"], inputs, task.augmentation.mirror, versions=VERSIONS
        ),
        needs=data,
        arguments={"model": model.name, "weights": weights},
        image="ensemble",
        runs_as="inference",
    )


def _plan_training(
    spec: RunSpec,
    model: Classifier,
    fold: FoldOutline,
    data: dict[str, str],
    lung_model: str | None,
) -> list[Step]:
    task = spec.block(Classification)
    design = model.design("weights") if model.name in fold.start_digests else model.design()
    # Copies of test images are left out of training, so the test set shapes the weights too.
    recipe = task.preprocessing.for_key(lung_model), task.augmentation, design, fold.test_digest
    sweep = plan_sweep(spec, model.name, fold, recipe, data)
    for step in sweep:  # so that a training notices if the file is replaced after indexing
        step.arguments["weights"] = fold.start_digests.get(model.name)
    return sweep


def _plan_explain(
    task: Classification,
    model: Classifier,
    fold: FoldOutline,
    data: dict[str, str],
    sources: list[Step],
) -> Step:
    """Plan the explain step on a member's trainings or, if it is frozen, on its features."""
    inputs = [sorted(step.key for step in sources), task.ensemble.samples]
    if not model.fine_tune:
        inputs.append([fold.fitting_digest, fold.test_digest])
    return Step(
        name=explain_name(model.name, fold.name),
        kind="explain",
        key=step_key("explain", *inputs, versions=VERSIONS),
        needs=data | map_step_keys(*sources),
        arguments={"model": model.name, "fold": fold.name},
        image="ensemble",
        runs_as="inference",
    )


def apply_layer_choices(steps: list[Step], task: Classification) -> list[Step]:
    """Give each fusion the layers that the spec names, and new keys to the steps they affect."""
    new_keys: dict[str, str] = {}
    changed = []
    for step in steps:
        layers = _get_named_layers(task, step.arguments["fold"]) if step.kind == "fuse" else {}
        new_needs = {name: new_keys[name] for name in step.needs if name in new_keys}
        if layers or new_needs:
            # Not by step_key, whose versions may be newer than those that the run is pinned to.
            key = new_keys[step.name] = f"steps/{step.kind}/{digest(step.key, layers, new_needs)}"
            needs, arguments = step.needs | new_needs, step.arguments | {"layers": layers}
            step = step.model_copy(update={"key": key, "needs": needs, "arguments": arguments})
        changed.append(step)
    return changed


def find_missing_choice(task: Classification, review: ReviewSummary) -> str | None:
    """Say which layer choice is wrong or missing, so that the fusions must wait."""
    offered = {
        choice: layers
        for fold in review.folds
        for model, layers in review.layers.items()
        for choice in (model, f"{model}@{fold}")
    }
    for choice, layer in task.layers.items():
        if choice not in offered:
            cure = (
                "Remove it (with kubectl patch, set it to null). "
                f"The valid names are {list_few([*offered], 8)}."
            )
            return f"classification.layers names {choice}. {cure}"
        if layer not in offered[choice]:
            return f"{choice} has no layer {layer}. It has: {', '.join(offered[choice])}."
    unchosen: set[str] = set()
    for fold in review.folds:
        unchosen |= review.layers.keys() - _get_named_layers(task, fold)
    if task.review and unchosen:
        return f"Set classification.layers for {', '.join(sorted(unchosen))}."
    return None


def _get_named_layers(task: Classification, fold: str) -> dict[str, str]:
    named = {m: task.layers.get(f"{m}@{fold}", task.layers.get(m)) for m in task.final_members}
    return {model: layer for model, layer in named.items() if layer}
