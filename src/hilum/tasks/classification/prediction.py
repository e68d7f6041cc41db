"""A classifier's prediction for one picture or volume."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hilum.datasets.manifest import PredictionRecord
from hilum.imaging.geometry import Floats
from hilum.tasks.classification.pooling import (
    Pooling,
    SliceResults,
    are_familiar,
    find_deciding_slices,
)

HEAT_FILE = "heat.npz"
UNFAMILIAR = "(unfamiliar)"  # in the place of a class


class HeatMaps(NamedTuple):
    """Where the evidence for the predicted class lies."""

    pixels: NDArray[np.uint8]  # (slices, channels, side, side), as the networks saw them
    heat: NDArray[np.float32]  # (slices, side, side), from 0 to 1


@dataclass(frozen=True)
class ClassPrediction:
    classes: list[str]
    slice_probabilities: Floats  # (slices, classes)
    slice_names: list[str]  # a file's name, or the slice's number from the feet up
    heat_maps: HeatMaps | None = None
    notes: list[str] = field(default_factory=list)
    pooling: Pooling | None = None

    @property
    def probabilities(self) -> dict[str, float]:
        """Each class's probability, pooled over the slices. All are equal if it is unfamiliar."""
        return dict(zip(self.classes, self._pool()[0].tolist(), strict=True))

    @property
    def label(self) -> str:
        """The likeliest class, or `(unfamiliar)`."""
        return name_label(self.classes, self._pool()[0])

    @property
    def is_unfamiliar(self) -> bool:
        """Whether the input is too unlike the training data to be given a class."""
        return not are_familiar(self._pool()[0])

    @property
    def attention(self) -> Floats:
        """Each slice's share in the decision."""
        return self._pool()[1]

    @property
    def deciding_slices(self) -> list[str]:
        """The names of up to three slices with the most attention, if several were weighed."""
        if self.pooling is None or len(self.slice_names) < 2:
            return []
        return [self.slice_names[number] for number in find_deciding_slices(self.attention)]

    @property
    def unfamiliar_slices(self) -> list[str]:
        """The names of the slices that had no say in a label, and may hold an unusual lesion."""
        familiar = are_familiar(self.slice_probabilities) | self.is_unfamiliar
        return [name for name, is_one in zip(self.slice_names, familiar, strict=True) if not is_one]

    @property
    def summary(self) -> str:
        if self.is_unfamiliar:
            return f"{UNFAMILIAR}: no label, as it is unlike the training data"
        deciding = f", by slices {', '.join(self.deciding_slices)}" if self.deciding_slices else ""
        return f"{self.label}, at {self.probabilities[self.label]:.3f}{deciding}"

    def details(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "probabilities": self.probabilities,
            "unfamiliar": self.is_unfamiliar,
            "deciding_slices": self.deciding_slices,
            "unfamiliar_slices": self.unfamiliar_slices,
        }

    def save(self, folder: Path) -> dict[str, Any]:
        if self.heat_maps:
            np.savez_compressed(folder / HEAT_FILE, **self.heat_maps._asdict())
        pooling = self.pooling and self.pooling.model_dump()
        return {"probabilities": self.slice_probabilities.tolist(), "pooling": pooling}

    def _pool(self) -> tuple[Floats, Floats]:
        return SliceResults(self.slice_probabilities, self.pooling).pool()


def load_slice_results(record: PredictionRecord) -> SliceResults:
    """Return what `ClassPrediction.save` kept."""
    pooling = record.saved.get("pooling")
    return SliceResults(np.array(record.saved["probabilities"]), pooling and Pooling(**pooling))


def name_label(classes: list[str], probabilities: Floats) -> str:
    return classes[probabilities.argmax()] if are_familiar(probabilities) else UNFAMILIAR
