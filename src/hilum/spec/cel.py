"""The spec's validators as CEL rules, with which Kubernetes refuses a bad run at `kubectl apply`."""

import json

from hilum.spec.base import Block
from hilum.spec.data import PRIVACY_RULE, SERVER_RULE, DataSpec, Split
from hilum.spec.detection import Backbone, Detection, Detector
from hilum.spec.query import PRIVATE_KEYWORDS, SERVER_SCHEME
from hilum.spec.resources import Resources
from hilum.spec.run import ONLY_FOR_TRAINING, TRAINING_SOURCE_RULE, RunSpec
from hilum.spec.segmentation import Segmentation, Segmenter
from hilum.spec.training import TrainingSpec


def _or_default(path: str, default: object) -> str:
    """Return CEL for a setting. The schema has no defaults: those of the run's images apply."""
    return f"self.?{path.replace('.', '.?')}.orValue({json.dumps(default)})"


def _pinned(key: str) -> tuple[str, str]:
    return (
        f"has(self.{key}) == has(oldSelf.{key}) && "
        f"(!has(self.{key}) || self.{key} == oldSelf.{key})",
        f"{key} cannot change. Create another run: finished steps are cached.",
    )


def cel_rules() -> dict[type[Block], list[tuple[str, str]]]:
    """Return each rule and its message, by the block that it checks."""
    batch = _or_default("training.batchSize", TrainingSpec().batch_size)
    sizes = Resources().model_dump(include={"nodes", "processes", "gradient_accumulation"})
    parts = " * ".join(_or_default(f"resources.{key}", value) for key, value in sizes.items())
    named_sets = ("testSubsets", "testPatients", "validationSubsets", "validationPatients")
    no_named_set = " && ".join(f"size({_or_default(key, [])}) == 0" for key in named_sets)
    # With orValue, the API server would lose track of a name's length and overrate the cost.
    name, other = (f'(has({m}.name) ? {m}.name : "{Detector().name}")' for m in ("m", "other"))
    stages = f"size(m.?backbone.?layers.orValue({Backbone().layers}))"
    stride = f"[1, 2, 4, 8, 16][{stages}]"
    tasks, pinned = RunSpec.exclusive_blocks(), [*RunSpec.recipe_blocks(), "promotion"]
    partly_pinned = {name: kind for name, kind in RunSpec.task_blocks().items() if kind.MUTABLE}
    one_task = ", ".join(f"has(self.{task})" for task in tasks)
    return {
        RunSpec: [
            *(_pinned(key) for key in pinned if key not in partly_pinned),
            (f"[{one_task}].exists_one(is_set, is_set)", f"set exactly one of {', '.join(tasks)}"),
            *(
                (
                    f"!has(self.prediction) || !has(self.{key})",
                    f"a run with prediction trains nothing; remove {key}",
                )
                for key in ONLY_FOR_TRAINING
            ),
            ("has(self.prediction) || !has(self.data.query)", TRAINING_SOURCE_RULE),
            (
                f"{batch} % ({parts}) == 0",
                "training.batchSize must be a multiple of nodes × processes × gradientAccumulation",
            ),
        ],
        **{
            kind: [_pinned(key) for key in kind.model_fields if key not in kind.MUTABLE]
            for kind in partly_pinned.values()
        },
        Segmentation: [
            (
                "!has(self.ensemble) || has(self.models) && self.ensemble.members.all(n, "
                f'self.models.exists(m, (has(m.name) ? m.name : "{Segmenter().name}") == n))',
                "ensemble.members must name models",
            )
        ],
        Split: [
            (
                f"!has(self.folds) || ({no_named_set})",
                "set either folds, or named test and validation sets",
            ),
            (
                f"size({_or_default('onlyFolds', [])}) == 0 || ({no_named_set})",
                "onlyFolds needs folds, not named test or validation sets",
            ),
        ],
        DataSpec: [
            (
                "!has(self.moreSources) || self.moreSources.all(s, "
                "self.moreSources.exists_one(other, other.name == s.name))",
                "give each of moreSources a name of its own",
            ),
            (f'has(self.query) == self.source.startsWith("{SERVER_SCHEME}")', SERVER_RULE),
            *(
                (f"!self.?query.?match.?{keyword}.hasValue()", PRIVACY_RULE)
                for keyword in PRIVATE_KEYWORDS
            ),
        ],
        Detection: [
            (
                f'!has(self.models) || self.models.all(m, {name} != "ensemble" && '
                f"self.models.exists_one(other, {other} == {name}))",
                "give each model a name of its own, other than 'ensemble'",
            ),
            (
                "!has(self.ensemble) || has(self.models) && "
                f"self.ensemble.members.all(n, self.models.exists(m, {name} == n))",
                "ensemble.members must name models",
            ),
            (
                "!self.?sampling.?patchVoxels.hasValue() || !has(self.models) || "
                "self.models.all(m, has(m.candidatesFrom) || "
                f"self.sampling.patchVoxels.all(v, v % {stride} == 0 && v > {stride}))",
                "sampling.patchVoxels must be multiples of the last stage's stride, and larger",
            ),
        ],
    }
