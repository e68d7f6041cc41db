"""Writes the chart's CustomResourceDefinition from the spec's own models."""

import json
import sys
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from hilum.controller.api import Object
from hilum.controller.display import ShownStatus
from hilum.spec.classification import Classification
from hilum.spec.detection import Backbone, Detector
from hilum.spec.resources import Resources
from hilum.spec.run import ONLY_FOR_TRAINING, PINNED, TASKS, RunSpec
from hilum.spec.segmentation import Segmenter
from hilum.spec.training import Training

KEPT_KEYS = {"type", "enum", "required", "pattern", "minimum", "maximum"}
KEPT_KEYS |= {"minLength", "maxLength", "minItems", "maxItems", "maxProperties"}
COLUMNS = {
    "Phase": "phase",
    "Step": "currentStep",
    "Progress": "progress",
    "Score": "score",
    "Promotion": "promotion.outcome",
    "Reason": "reason",
}


def _or_default(path: str, default: object) -> str:
    """CEL for a setting. The schema has no defaults: those of the run's own images apply."""
    return f"self.?{path.replace('.', '.?')}.orValue({json.dumps(default)})"


def _pinned(key: str) -> tuple[str, str]:
    return (
        f"has(self.{key}) == has(oldSelf.{key}) && "
        f"(!has(self.{key}) || self.{key} == oldSelf.{key})",
        f"{key} cannot change. Create another run: finished steps are cached.",
    )


def _rules() -> dict[str, list[tuple[str, str]]]:
    """The models' own validators in CEL, by the model that they check."""
    batch = _or_default("training.batchSize", Training().batch_size)
    sizes = Resources().model_dump(include={"nodes", "processes", "gradient_accumulation"})
    parts = " * ".join(_or_default(f"resources.{key}", value) for key, value in sizes.items())
    named_sets = ("testSubsets", "testPatients", "validationSubsets", "validationPatients")
    no_named_set = " && ".join(f"size({_or_default(key, [])}) == 0" for key in named_sets)
    # With orValue, the API server would lose track of a name's length and overrate the cost.
    name, other = (f'(has({m}.name) ? {m}.name : "{Detector().name}")' for m in ("m", "other"))
    stages = f"size(m.?backbone.?layers.orValue({Backbone().layers}))"
    stride = f"[1, 2, 4, 8, 16][{stages}]"
    one_task = ", ".join(f"has(self.{task})" for task in TASKS)
    return {
        "RunSpec": [
            *(_pinned(key) for key in PINNED if key != "classification"),
            (f"[{one_task}].exists_one(is_set, is_set)", f"set exactly one of {', '.join(TASKS)}"),
            *(
                (
                    f"!has(self.prediction) || !has(self.{key})",
                    f"a run with prediction trains nothing; remove {key}",
                )
                for key in ONLY_FOR_TRAINING
            ),
            (
                f"{batch} % ({parts}) == 0",
                "training.batchSize must be a multiple of nodes × processes × gradientAccumulation",
            ),
        ],
        "Classification": [_pinned(key) for key in Classification.model_fields if key != "layers"],
        "Segmentation": [
            (
                "!has(self.ensemble) || has(self.models) && self.ensemble.members.all(n, "
                f'self.models.exists(m, (has(m.name) ? m.name : "{Segmenter().name}") == n))',
                "ensemble.members must name models",
            )
        ],
        "Split": [
            (
                f"!has(self.folds) || ({no_named_set})",
                "set either folds, or named test and validation sets",
            ),
            (
                f"size({_or_default('onlyFolds', [])}) == 0 || ({no_named_set})",
                "onlyFolds needs folds, not named test or validation sets",
            ),
        ],
        "Data": [
            (
                "!has(self.moreSources) || self.moreSources.all(s, "
                "self.moreSources.exists_one(other, other.name == s.name))",
                "give each of moreSources a name of its own",
            )
        ],
        "Detection": [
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


def structural(model: type[BaseModel]) -> Object:
    """The model's schema without references, unions or defaults, as Kubernetes needs it."""
    schema, rules = model.model_json_schema(), _rules()

    def convert(node: Object) -> Object:
        if "anyOf" in node:  # X | None
            node = node["anyOf"][0] | node
        if "$ref" in node:
            definition = schema["$defs"][node["$ref"].rpartition("/")[2]]
            node = definition | node | {"title": definition["title"]}
        result = {key: value for key, value in node.items() if key in KEPT_KEYS}
        if words := _description(node):
            result["description"] = words
        for bound in ("Minimum", "Maximum"):
            if f"exclusive{bound}" in node:
                result |= {bound.lower(): node[f"exclusive{bound}"], f"exclusive{bound}": True}
        if "properties" in node:
            result["properties"] = {
                key: convert(field) for key, field in node["properties"].items()
            }
            if checks := rules.get(node["title"]):
                result["x-kubernetes-validations"] = [{"rule": r, "message": m} for r, m in checks]
        for key in ("items", "additionalProperties"):
            if key in node:
                result[key] = convert(node[key])
        return result

    return convert(schema)


def _description(node: Object) -> str:
    default: Any = node.get("default")
    plain = (
        default not in (None, []) and "properties" not in node and "{" not in json.dumps(default)
    )
    return (
        str(node.get("description", "")) + (f" Default: {json.dumps(default)}." if plain else "")
    ).strip()


def definition() -> Object:
    schema = {
        "type": "object",
        "description": "Trains, applies and evaluates models, as a plan of cached steps.",
        "required": ["spec"],
        "properties": {
            "metadata": {"type": "object"},
            "spec": structural(RunSpec) | {"description": "What to train or apply, and with what."},
            "status": structural(ShownStatus) | {"description": "How far the run has come."},
        },
        "x-kubernetes-validations": [
            {
                "rule": "size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",
                "message": "the name must have at most 63 characters, and no dots",
            }
        ],
    }
    columns = [
        {"name": name, "type": "string", "jsonPath": f".status.{key}"}
        for name, key in COLUMNS.items()
    ]
    columns.append({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": "TrainingRun",
        "plural": "trainingruns",
        "singular": "trainingrun",
        "shortNames": ["trun"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "trainingruns.hilum.dev",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {
            "group": "hilum.dev",
            "scope": "Namespaced",
            "names": names,
            "versions": [version],
        },
    }


if __name__ == "__main__":
    print("# Generated from the spec by `make reference`.\n{{- if .Values.installCRD }}")
    writer = YAML()
    writer.width = 1000
    writer.dump(json.loads(json.dumps(definition())), sys.stdout)
    print("{{- end }}")
