"""A model is one safetensors file: its members' weights, and a card with all else that it needs."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hilum.errors import RefusalError
from hilum.spec.detection import Detector, Preprocessing

FILE_NAME = "model.safetensors"
Weights = dict[str, NDArray[Any]]


class Member(BaseModel):
    detector: Detector
    anchors_mm: list[float]
    learning_rate: float
    validation_cpm: float
    fold: str
    trained_as: str  # the key of the step
    seen_patients: list[str]  # in training or validation, its own or that of its warm start
    seen_scans: list[str]

    def has_seen(self, scan: str, patient: str) -> bool:
        return scan in self.seen_scans or patient in self.seen_patients


class Score(BaseModel):
    cpm: float
    cpm_ci: tuple[float, float]
    # True for k folds: each scan was scored by one fold's members, and this model merges them all.
    is_estimate: bool
    caveat: str | None


class Card(BaseModel):
    format_version: Literal[1] = 1
    task: Literal["detection"] = "detection"
    preprocessing: Preprocessing
    members: list[Member]
    score: Score | None = None
    provenance: dict[str, str]


@dataclass(frozen=True)
class Bundle:
    card: Card
    weights: list[Weights]  # of each member

    def save(self, path: Path) -> None:
        tensors = {f"{n}/{name}": w[name] for n, w in enumerate(self.weights) for name in w}
        save_file(tensors, path, metadata={"hilum": self.card.model_dump_json()})

    def digest(self) -> str:
        """Of the members and their weights."""
        content = hashlib.sha256(self.card.model_dump_json(include={"members"}).encode())
        for weights in self.weights:
            for name in sorted(weights):
                content.update(weights[name].tobytes())
        return content.hexdigest()

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, framework="numpy") as file:
                card = Card.model_validate(json.loads((file.metadata() or {})["hilum"]))
                weights: list[Weights] = [{} for _ in card.members]
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    number, name = key.split("/")
                    weights[int(number)][name] = file.get_tensor(key)
        except ValidationError:
            raise RefusalError(
                f"{path.name} comes from a newer Hilum. Upgrade to use it."
            ) from None
        except (SafetensorError, KeyError, ValueError):
            raise RefusalError(f"{path.name} is damaged, or is no Hilum model.") from None
        return cls(card, weights)

    @classmethod
    def merge(cls, parts: Sequence["Bundle"], score: Score, provenance: dict[str, str]) -> Self:
        cards = [part.card for part in parts]
        card = Card(
            preprocessing=cards[0].preprocessing,
            members=[member for card in cards for member in card.members],
            score=score,
            provenance=provenance,
        )
        return cls(card, [weights for part in parts for weights in part.weights])
