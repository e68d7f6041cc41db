"""The gate that a run's model must pass to take a stable name."""

from typing import Literal

from pydantic import Field, field_validator

from hilum.spec.base import Block, Name
from hilum.spec.lung_masks import GRAPH_CUT, THRESHOLD


class Promotion(Block):
    """By default, the new model must be better than the current one by more than noise."""

    name: Name
    """The stable name to move. If it has no model yet, only `minScore` applies, and a `startFrom` of this name is passed over."""
    min_gain: float = Field(default=0, ge=-1, le=1)
    """The gain in CPM, accuracy or Dice must be above this. `-0.02` asks for a model that is no worse by 0.02."""
    judge_by: Literal["interval", "difference"] = "interval"
    """What must be above `minGain`: the whole of the gain's paired 95% interval, or only the measured gain, which noise may pass."""
    min_patients: int = Field(default=10, ge=1)
    """Test patients that neither model has seen; for detection, those with nodules. An interval needs 10 in any case."""
    min_score: float = Field(default=0, ge=0, le=1)
    """The least that the run's own score may be."""

    @field_validator("name")
    @classmethod
    def _is_no_method(cls, name: str) -> str:
        if name in (GRAPH_CUT, THRESHOLD):
            raise ValueError(f"{name} names a way to find lungs; choose another name")
        return name
