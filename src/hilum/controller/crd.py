"""The generator of the Helm chart's CustomResourceDefinition (CRD), from the spec's classes."""

import json
import sys
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from hilum.controller.api import Object
from hilum.controller.display import StatusView
from hilum.spec.cel import cel_rules
from hilum.spec.run import RunSpec

KEPT_KEYS = {"type", "enum", "required", "pattern", "minimum", "maximum"}
KEPT_KEYS |= {"minLength", "maxLength", "minItems", "maxItems", "maxProperties"}
# Flux and Helm 4 would call a run without a status healthy.
UNSEEN_STATUS = {"phase": "Waiting", "observedGeneration": 0, "conditions": []}
COLUMNS = {
    "Phase": "phase",
    "Step": "currentStep",
    "Progress": "progress",
    "Trained": "trained",
    "Left": "timeLeft",
    "Score": "score",
    "Promotion": "promotion.outcome",
    "Reason": "reason",
}


def build_structural_schema(model: type[BaseModel]) -> Object:
    """Return a model's schema without references, unions or defaults, as Kubernetes needs it."""
    schema = model.model_json_schema()
    rules = {block.__name__: checks for block, checks in cel_rules().items()}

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
    text = str(node.get("description", ""))
    if plain:
        text += f" Default: {json.dumps(default)}."
    return text.strip()


def build_crd() -> Object:
    schema = {
        "type": "object",
        "description": "Trains, applies and evaluates models, as a plan of cached steps.",
        "required": ["spec"],
        "properties": {
            "metadata": {"type": "object"},
            "spec": build_structural_schema(RunSpec)
            | {"description": "What to train or apply, and with what."},
            "status": build_structural_schema(StatusView)
            | {"description": "How far the run has come.", "default": UNSEEN_STATUS},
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
    writer.dump(json.loads(json.dumps(build_crd())), sys.stdout)
    print("{{- end }}")
