"""Judging a scan from its slices' probabilities, by learned attention or by their mean."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from hilum.imaging.geometry import Flags, Floats, Indices

MOST_DECIDING = 3


class Pooling(BaseModel):
    """Attention pooling: a scan's logits are a weighted mean of its slices' log-probabilities."""

    attention: list[float]  # a weight on each class's probability, and then one on the highest
    scale: float
    bias: list[float]
    by_scan: bool  # whether the model's labels belong to whole scans, and not to each slice

    @classmethod
    def from_vector(cls, vector: Floats, by_scan: bool) -> Self:
        classes = len(vector) // 2 - 1
        attention, (scale,), bias = np.split(vector, [classes + 1, classes + 2])
        return cls(attention=attention.tolist(), scale=scale, bias=bias.tolist(), by_scan=by_scan)

    @classmethod
    def average(cls, poolings: Sequence[Self]) -> Self:
        vectors = [[*one.attention, one.scale, *one.bias] for one in poolings]
        return cls.from_vector(np.mean(vectors, axis=0), poolings[0].by_scan)

    def apply(self, probabilities: Floats, starts: Indices) -> tuple[Floats, Floats]:
        """Return each scan's probabilities and each slice's attention. Scans begin at `starts`."""
        sizes = np.diff(starts, append=len(probabilities))
        scores = np.c_[probabilities, probabilities.max(axis=1)] @ self.attention
        attention = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
        attention /= np.add.reduceat(attention, starts).repeat(sizes)
        evidence = np.add.reduceat(attention[:, None] * np.log(probabilities + 1e-9), starts)
        pooled = softmax(self.scale * evidence + self.bias)
        return np.where(sizes[:, None] > 1, pooled, probabilities[starts]), attention


class SliceResults(NamedTuple):
    """A model's answer for each slice of one scan."""

    probabilities: Floats  # (slices, classes)
    pooling: Pooling | None = None  # without one, the slices are averaged

    def pool(self) -> tuple[Floats, Floats]:
        """Return the scan's probabilities and each slice's attention.

        Unfamiliar slices have no say. If most are, the scan is unfamiliar too.
        """
        count, classes = self.probabilities.shape
        familiar, attention = are_familiar(self.probabilities), np.zeros(count)
        if familiar.mean() < 0.5:
            return np.full(classes, 1 / classes), attention
        if self.pooling is None:
            return self.probabilities[familiar].mean(axis=0), familiar / familiar.sum()
        pooled, attention[familiar] = self.pooling.apply(self.probabilities[familiar], np.r_[0])
        return pooled[0], attention

    def withhold_if_unfamiliar(self) -> Self:
        """Take the label from every slice of a scan that is judged whole and gets none."""
        pooled = self.pool()[0]
        if self.pooling and self.pooling.by_scan and not are_familiar(pooled):
            return self._replace(probabilities=np.tile(pooled, (len(self.probabilities), 1)))
        return self


def are_familiar(probabilities: Floats) -> Flags:
    """Tell which rows have a label. An unfamiliar input gives each class the same probability."""
    return np.asarray(np.ptp(probabilities, axis=-1) > 0)


def find_deciding_slices(attention: Floats) -> list[int]:
    """Return the few slices with the most attention, less those that have hardly any."""
    ranked = np.argsort(-attention, kind="stable")[:MOST_DECIDING]
    return [int(n) for n in ranked if attention[n] > 0.1 * attention.max()]


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
