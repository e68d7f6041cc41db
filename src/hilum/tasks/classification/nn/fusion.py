"""The multi-scale model: a head on one layer of each member, for each fold."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hilum.tasks.classification.nn.heads import Head
from hilum.tasks.classification.nn.heat_maps import compute_evidence, fade_heat, scale_heat
from hilum.tasks.classification.nn.network import ClassifierNetwork

Tap = tuple[ClassifierNetwork, str]  # a member, and one of its layers


class Reading(NamedTuple):
    """What the fused model makes of a batch of images."""

    probabilities: Tensor  # (n, classes), even for an unfamiliar image
    maps: list[list[Tensor]]  # of each head's layers
    side: int


class FusedClassifier:
    def __init__(self, heads: Sequence[tuple[Head, Sequence[Tap]]], mirror: bool) -> None:
        self._heads, self._mirror = heads, mirror
        # Folds share a member that was not fine-tuned, and it is run once for all of them.
        self._layers: dict[ClassifierNetwork, list[str]] = defaultdict(list)
        for member, layer in dict.fromkeys(tap for _, taps in heads for tap in taps):
            self._layers[member].append(layer)

    @torch.no_grad()
    def read(self, images: Tensor) -> Reading:
        """Average the folds. An image is unfamiliar if at least half of them find it so."""
        found = {
            (member, layer): maps
            for member, layers in self._layers.items()
            for layer, maps in zip(
                layers, member.read_layers(images, layers, self._mirror), strict=True
            )
        }
        inputs = [(head, [found[tap] for tap in taps]) for head, taps in self._heads]
        each = [head.compute_logits(maps).softmax(dim=1) for head, maps in inputs]
        probabilities = torch.stack(each).mean(dim=0)
        votes = torch.stack([head.find_unfamiliar(maps, images) for head, maps in inputs])
        probabilities = withhold_labels(probabilities, votes.float().mean(dim=0) >= 0.5)
        return Reading(probabilities, [maps for _, maps in inputs], images.shape[-1])

    def compute_heat(self, reading: Reading, labels: Tensor) -> Tensor:
        """Return the heat (n, side, side) for each image's label, from 0 to 1."""
        evidence = [
            compute_evidence(head, maps, labels, reading.side)
            for (head, _), maps in zip(self._heads, reading.maps, strict=True)
        ]
        heat = scale_heat(torch.stack(evidence).mean(dim=0))
        return fade_heat(heat, reading.probabilities, labels)


def withhold_labels(probabilities: Tensor, are_unfamiliar: Tensor) -> Tensor:
    """Give every class of an unfamiliar image the same probability."""
    return probabilities.masked_fill(are_unfamiliar[:, None], 1 / probabilities.shape[1])
