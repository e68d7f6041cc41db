"""A step of a plan, and the key that its result is cached under."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel

from hilum.spec.resources import Resources

PREDICTION = "prediction"

# Raise a kind's version when its output changes. Keys include those of their inputs, so
# everything downstream is made again too. "prepare" is one scan's share of "preprocess".
# These are the kinds that all tasks share. A task's plan has such a table for its own kinds.
VERSIONS = {
    "index": 3,
    "check": 1,
    "preprocess": 1,
    "prepare": 3,
    "mask": 1,
    "train": 2,
    "ensemble": 3,
    "predict": 3,
    "measure": 1,
    "collect": 2,
    "deliver": 1,
    "evaluate": 4,
    "promote": 1,
}


def digest(*parts: object) -> str:
    """Hash JSON values and pydantic models."""
    text = json.dumps(parts, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def step_key(kind: str, *inputs: object, versions: Mapping[str, int] = VERSIONS) -> str:
    """Return a step's key, which is also its folder. `inputs` is all that its result depends on."""
    return f"steps/{kind}/{digest(kind, versions[kind], *inputs)}"


class Step(BaseModel):
    name: str
    kind: str
    key: str
    needs: dict[str, str] = {}  # the key of each step that this one reads, by that step's name
    arguments: dict[str, Any] = {}
    image: Literal["preprocess", "train", "ensemble", "evaluate"]
    runs_as: Literal["process", "shards", "inference", "inference-shards", "torchrun"] = "process"
    package: str | None = None  # "prediction" or "promotion", if it is not a part of training

    # The rest may change from one attempt to the next.
    attempt: int = 0
    shards: int = 1  # independent parts; the last to end publishes the result
    nodes: int = 1
    processes: int = 1  # on each node
    gpus: int = 0  # on each node

    @property
    def applies_model(self) -> bool:
        """Whether it works with an existing model's settings, and not with the run's."""
        return self.package == PREDICTION

    @property
    def pods(self) -> int:
        return self.shards * self.nodes

    def sized(self, resources: Resources, scans: int) -> Self:
        """Return a copy with the shards, processes and GPUs that `resources` give it."""
        on_gpu = resources.device == "gpu"
        sizes = {
            "process": {},
            "shards": {"shards": min(resources.preprocess_shards, scans)},
            "inference": {"gpus": int(on_gpu)},
            "inference-shards": {
                "shards": min(resources.predict_shards, scans),
                "gpus": int(on_gpu),
            },
            "torchrun": {
                "nodes": resources.nodes,
                "processes": resources.processes,
                "gpus": resources.processes if on_gpu else 0,
            },
        }
        return self.model_copy(update=sizes[self.runs_as])
