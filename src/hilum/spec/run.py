"""The TrainingRun, shaped as a Kubernetes object."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hilum.spec.base import Block, Name
from hilum.spec.data import Data, Split
from hilum.spec.detection import Detection
from hilum.spec.resources import Placement, Resources
from hilum.spec.training import Training

PINNED = ("data", "split", "detection", "training")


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
    """The scans and their labels."""
    split: Split = Split()
    detection: Detection
    """Lung-nodule detection with a 3D R-FCN."""
    training: Training = Training()
    """How each network is trained."""
    resources: Resources = Resources()
    placement: Placement = Placement()
    """Where all pods go, on top of the chart's own placement. `hilum run` ignores it."""
    gpu_placement: Placement = Placement()
    """Added to `placement` for the pods that use GPUs."""
    suspend: bool = False
    """Tells the controller to checkpoint, and to remove the run's Jobs until this is unset."""
    retry: int = Field(default=0, ge=0)
    """Raise it to have the controller try the failed steps again, from their checkpoints."""

    def recipe(self) -> dict[str, Any]:
        """The settings that shape results. The others may change while a run goes on."""
        return self.model_dump(mode="json", include=set(PINNED), exclude_none=True)

    @model_validator(mode="after")
    def _batch_splits_evenly(self) -> Self:
        resources = self.resources
        parts = resources.nodes * resources.processes * resources.gradient_accumulation
        if self.training.batch_size % parts:
            raise ValueError(
                f"training.batchSize ({self.training.batch_size}) must be a multiple of "
                f"resources.nodes × processes × gradientAccumulation ({parts})"
            )
        return self


class TrainingRun(Block):
    api_version: Literal["hilum.dev/v1alpha1"]
    """The version of this schema."""
    kind: Literal["TrainingRun"]
    """The kind of object."""
    metadata: Metadata
    spec: RunSpec
