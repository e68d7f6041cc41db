"""Heads that classify a slice from the feature maps of one layer or of several."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

KERNEL_FALL = 0.4  # per squared distance, which is about 2 between two slices at random
NEIGHBOURS = 5


class Head:
    """A fitted head. It takes each layer's maps (n, views, channels, rows, columns)."""

    def __init__(self, weights: Mapping[str, NDArray[Any]], device: torch.device) -> None:
        self.weights = {name: torch.tensor(value).to(device) for name, value in weights.items()}

    def compute_logits(self, maps: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def find_unfamiliar(self, maps: Sequence[Tensor], images: Tensor) -> Tensor:
        """Tell which images are unlike the training data."""
        return images.new_zeros(len(images), dtype=torch.bool)


class KernelHead(Head):
    """Kernel ridge regression, which weighs a slice's likeness to some training slices."""

    def compute_logits(self, maps: Sequence[Tensor]) -> Tensor:
        return self.compute_logits_from(pool_layers(maps))

    def find_unfamiliar(self, maps: Sequence[Tensor], images: Tensor) -> Tensor:
        return self.find_unfamiliar_from(pool_layers(maps), measure_contrast(images))

    def compute_logits_from(self, features: Tensor) -> Tensor:
        likeness = measure_likeness(self._measure_distances(features))
        return likeness @ self.weights["weight"] + self.weights["bias"]

    def find_unfamiliar_from(self, features: Tensor, contrast: Tensor) -> Tensor:
        is_far = measure_novelty(self._measure_distances(features)) > self.weights["most_novelty"]
        return is_far | (contrast <= self.weights["least_contrast"])

    def _measure_distances(self, features: Tensor) -> Tensor:
        standard = (features - self.weights["mean"]) / self.weights["scale"]
        return measure_squared_distances(standard, self.weights["centres"])


class LinearHead(Head):
    """The head of release 0.1.0: a softmax on each channel's mean and peak, in each view."""

    def compute_logits(self, maps: Sequence[Tensor]) -> Tensor:
        pooled = [part for m in maps for part in (m.mean(dim=(3, 4)), m.amax(dim=(3, 4)))]
        logits = torch.cat(pooled, dim=2) @ self.weights["weight"].T + self.weights["bias"]
        return logits.log_softmax(dim=2).logsumexp(dim=1)


def load_head(weights: Mapping[str, NDArray[Any]], device: torch.device) -> Head:
    return (KernelHead if "centres" in weights else LinearHead)(weights, device)


def pool_layers(maps: Sequence[Tensor]) -> Tensor:
    """Pool each channel to its mean and its standard deviation, averaged over the views."""
    pooled = []
    for layer in maps:
        mean = layer.mean(dim=(3, 4), keepdim=True)
        variance = (layer - mean).square().mean(dim=(3, 4))
        pooled += [mean.flatten(2), (variance + 1e-12).sqrt()]
    return torch.cat(pooled, dim=2).mean(dim=1)


def measure_squared_distances(features: Tensor, centres: Tensor) -> Tensor:
    lengths: Tensor = (
        features.square().sum(dim=1)[:, None] + torch.linalg.vector_norm(centres, dim=1) ** 2
    )
    return (lengths - 2 * features @ centres.T).clamp(min=0)


def measure_likeness(squared_distances: Tensor) -> Tensor:
    """Return a Gaussian kernel, plus a constant that lets the regression have an intercept."""
    return torch.exp(-KERNEL_FALL * squared_distances) + 1


def measure_novelty(squared_distances: Tensor) -> Tensor:
    """Return the mean distance to the nearest centres, of those at a finite distance."""
    nearest = squared_distances.topk(min(NEIGHBOURS, squared_distances.shape[1]), largest=False)[0]
    return nearest.sqrt().where(nearest.isfinite(), torch.nan).nanmean(dim=1)


def measure_contrast(images: Tensor) -> Tensor:
    """Return the standard deviation (n) in each image's most varied channel."""
    return images.flatten(2).std(dim=2).amax(dim=1)
