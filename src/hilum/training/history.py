"""What a training has done so far. It needs no torch, so that reports can read it."""

from pydantic import BaseModel


class LossRecord(BaseModel):
    step: int
    parts: dict[str, float]  # means since the record before


class History(BaseModel):
    step: int = 0
    losses: list[LossRecord] = []
    validation_scores: list[float] = []  # one for each finished epoch
    diverged: bool = False

    @property
    def best_epoch(self) -> int:
        """Counted from 1. Of equal scores the latest wins, as it has trained longest."""
        return max((score, epoch) for epoch, score in enumerate(self.validation_scores, 1))[1]
