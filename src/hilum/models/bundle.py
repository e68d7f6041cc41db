"""Model files: one safetensors file with the weights of all networks and a model card."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import to_json
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hilum.errors import RefusalError
from hilum.models import format_1
from hilum.models.card import Card

SEEN = "seen"  # in a tensor's name, in the place of a network's number
FILE_NAME = "model.safetensors"
LOCATION_SETTINGS = ("startFrom", "weights", "lungMask")  # each may be a path or a URI
Weights = dict[str, NDArray[Any]]


OwnCard = TypeVar("OwnCard", bound=Card, covariant=True)
TaskCard = TypeVar("TaskCard", bound=Card)


@dataclass(frozen=True)
class Bundle(Generic[OwnCard]):
    """A model in memory: its card and the weights of its networks."""

    card: OwnCard
    weights: list[Weights]  # of each network, in the card's order
    format_1_digest: str | None = None  # if it was read from a file of that format

    def save(self, path: Path) -> None:
        tensors = {  # safetensors would scramble a transposed array
            f"{n}/{name}": w[name].copy(order="C") for n, w in enumerate(self.weights) for name in w
        }
        card, seen = _split_card(self.card)
        tensors |= {f"{SEEN}/{salt}": hashes for salt, hashes in seen.items()}
        checksum = _sha256(card, [*self.weights, seen])
        save_file(tensors, path, metadata={"hilum": card, "sha256": checksum})

    def digest(self) -> str:
        """Hash all that shapes the model's predictions."""
        card, _ = _split_card(self.card, exclude={"score", "provenance"})
        return self.format_1_digest or _sha256(card, self.weights)

    def of(self, kind: type[TaskCard]) -> "Bundle[TaskCard]":
        """Return the model with its card parsed as `kind`, or refuse one of another task."""
        if self.card.task != (task := kind.model_fields["task"].default):
            raise RefusalError(f"That model is for {self.card.task}, and one for {task} is needed.")
        return Bundle(_parse_card(kind, self.card.model_dump(), "That model"), self.weights)

    @staticmethod
    def load(path: Path) -> "Bundle[Card]":
        groups: dict[str, Weights] = defaultdict(dict)
        with suppress(SafetensorError, KeyError, TypeError, ValueError):
            with safe_open(path, framework="numpy") as file:
                metadata = file.metadata() or {}
                stored, checksum = metadata["hilum"], metadata["sha256"]
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    group, name = key.split("/")
                    groups[group][name] = file.get_tensor(key)
            seen = groups.pop(SEEN, {})
            fields, networks = (
                _join_card(stored, seen),
                [groups[n] for n in sorted(groups, key=int)],
            )
            if fields["format_version"] != 1:
                card = _parse_card(Card, fields, path.name)
                if checksum == _sha256(stored, [*networks, seen]):
                    return Bundle(card, networks)
            elif format_1.is_intact(stored, networks, checksum):
                card = _parse_card(Card, format_1.upgrade(fields), path.name)
                return Bundle(card, networks, format_1.digest(fields, networks))
        raise RefusalError(f"{path.name} is damaged, or is not a Hilum model.")


def _split_card(card: Card, exclude: set[str] | None = None) -> tuple[str, Weights]:
    """Return a card as JSON, and apart from it the hashes of what was seen, once for each salt.

    Those would outgrow a file's header. Paths keep only their last part, as folders may name
    people or hosts.
    """
    seen: Weights = {}

    def strip(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(strip, value)]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("hashes"), bytes):
            seen[value["salt"]] = np.frombuffer(value["hashes"], "<u8")
            return {"salt": value["salt"]}
        paths = {name: value[name] for name in LOCATION_SETTINGS if value.get(name)}
        fields = {name: strip(field) for name, field in value.items()}
        return fields | {name: PurePosixPath(path).name for name, path in paths.items()}

    text = to_json(strip(card.model_dump(exclude=exclude)), inf_nan_mode="null")
    return json.dumps(json.loads(text), sort_keys=True), seen


def _join_card(stored: str, seen: Weights) -> Any:
    """Undo `_split_card`. Networks that have seen the same data share its hashes."""
    hashes = {salt: tensor.tobytes() for salt, tensor in seen.items()}

    def restore(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {"hashes": hashes[fields["salt"]]} if [*fields] == ["salt"] else fields

    return json.loads(stored, object_hook=restore)


def _sha256(card: str, networks: list[Weights]) -> str:
    content = hashlib.sha256(card.encode())
    for number, weights in enumerate(networks):
        for name, tensor in sorted(weights.items()):
            content.update(f"{number}/{name} {tensor.dtype} {tensor.shape}".encode())
            content.update(tensor.tobytes())
    return content.hexdigest()


def _parse_card(kind: type[TaskCard], fields: object, title: str) -> TaskCard:
    try:
        return kind.model_validate(fields)
    except ValidationError:
        raise RefusalError(f"{title} comes from a newer Hilum. Upgrade to use it.") from None
