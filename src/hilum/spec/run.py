"""The TrainingRun, shaped as a Kubernetes object."""

from typing import Literal, Self

from pydantic import model_validator

from hilum.spec.base import Block, Name
from hilum.spec.data import Data, Split
from hilum.spec.detection import Detection
from hilum.spec.training import Resources, Training


class Metadata(Block):
    name: Name
    """What `hilum status`, `logs`, `report` and `predict` call the run."""
    namespace: Name | None = None
    """For Kubernetes; `hilum run` ignores it."""
    labels: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""
    annotations: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""


class RunSpec(Block):
    data: Data
    split: Split = Split()
    detection: Detection
    training: Training = Training()
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _batch_splits_evenly(self) -> Self:
        parts = self.resources.processes * self.resources.gradient_accumulation
        if self.training.batch_size % parts:
            raise ValueError(
                f"training.batchSize ({self.training.batch_size}) must be a multiple of "
                f"resources.processes × resources.gradientAccumulation ({parts})"
            )
        return self


class TrainingRun(Block):
    api_version: Literal["hilum.dev/v1alpha1"]
    """The version of this schema."""
    kind: Literal["TrainingRun"]
    """The kind of object."""
    metadata: Metadata
    spec: RunSpec
