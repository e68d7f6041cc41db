"""What the tasks' lists of models share."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field

from hilum.spec.base import Name, Recipe

ENSEMBLE = "ensemble"


class ModelSpec(Recipe):
    name: Name
    """The model's name in reports and in `ensemble.members`."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Added to `training.seed`, so that ensemble members of the same architecture can differ."""
    start_from: str | None = None
    """Warm start (fine-tuning): a complete run's name, a stable name or a model's URI, whose weights each fold starts from."""

    ALWAYS_STORED = "name seed start_from"

    SHAPING: ClassVar[set[str]]  # the settings that two networks must share to share weights

    @property
    def weights_file(self) -> str | None:
        """The path or URI of pretrained weights to start from."""
        return None

    @property
    def is_trained(self) -> bool:
        """Whether the model has train steps."""
        return True

    @property
    def relies_on(self) -> str | None:
        """The name of another model of the run whose output this one learns from."""
        return None

    @property
    def shape(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=self.SHAPING)

    def scale_epoch(self, steps: int) -> int:
        """Return this model's steps in an epoch, given `training.stepsPerEpoch`."""
        return steps

    def design(self, *without: str) -> dict[str, Any]:
        """Return the settings that enter a step's key. Initial weights enter by digest instead."""
        return self.model_dump(exclude={"name", "start_from", *without})


def check_models(
    models: Sequence[ModelSpec], members: Sequence[str], reserved: Sequence[str] = (ENSEMBLE,)
) -> None:
    names = [model.name for model in models]
    if len(set(names)) < len(names) or set(names) & set(reserved):
        others = " or ".join(f"'{name}'" for name in reserved)
        raise ValueError(f"give each model a name of its own, other than {others}")
    if len({model.model_dump_json(exclude={"name"}) for model in models}) < len(names):
        raise ValueError("two models would train alike; give one another seed")
    if not set(members) <= set(names) or len(set(members)) < len(members):
        raise ValueError(f"ensemble.members must name each at most once of: {', '.join(names)}")
