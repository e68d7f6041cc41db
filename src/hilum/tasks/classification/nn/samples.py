"""Labelled slices: as they are, or drawn evenly from the classes and augmented."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from hilum.imaging.geometry import Flags
from hilum.spec.classification import Augmentation
from hilum.tasks.classification.slices import PreparedSlices
from hilum.telemetry import log_progress
from hilum.training.batches import Batch

BATCH_SIZE = 16


class LabelledSlice(NamedTuple):
    name: str
    folder: Path
    number: int
    label: int
    patient: str
    scan: str = ""
    shows_lesion: bool | None = None  # None where nothing marks the scan's lesion slices

    def pixels(self) -> NDArray[np.uint8]:
        return np.array(PreparedSlices.open(self.folder).pixels[self.number])

    def lesion(self) -> Flags | None:
        lesions = PreparedSlices.open(self.folder).lesions
        return np.array(lesions[self.number]) if lesions is not None else None


def as_images(pixels: NDArray[Any], channels: int) -> Tensor:
    """Scale pixels to between 0 and 1, and repeat grey in each channel."""
    return (torch.tensor(pixels) / 255).expand(*pixels.shape[:-3], channels, -1, -1)


class EvaluationDataset(Dataset[Batch]):
    def __init__(self, slices: Sequence[LabelledSlice], channels: int) -> None:
        self.slices, self.channels = slices, channels

    def __getitem__(self, index: int) -> Batch:
        return _load_sample(self.slices[index], self.channels)


class BalancedDataset(Dataset[Batch]):
    """Augmented slices of each class in turn. Within a class, each patient is equally likely."""

    def __init__(self, dataset: EvaluationDataset, augmentation: Augmentation, seed: int) -> None:
        self._channels, self._augmentation, self._seed = dataset.channels, augmentation, seed
        classes: dict[int, dict[str, list[LabelledSlice]]] = defaultdict(lambda: defaultdict(list))
        for one in dataset.slices:
            classes[one.label][one.patient].append(one)
        self._classes = [list(classes[label].values()) for label in sorted(classes)]

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self._seed, index])
        patients = self._classes[index % len(self._classes)]
        slices = patients[rng.integers(len(patients))]
        sample = _load_sample(slices[rng.integers(len(slices))], self._channels)
        return sample | {"images": augment(sample["images"], self._augmentation, rng)}


def _load_sample(one: LabelledSlice, channels: int) -> Batch:
    return {"images": as_images(one.pixels(), channels), "labels": torch.tensor([one.label])}


def augment(image: Tensor, spec: Augmentation, rng: np.random.Generator) -> Tensor:
    angle, zoom, right, down, gamma, contrast, brightness = rng.uniform(-1, 1, 7)
    angle, zoom = math.radians(angle * spec.rotation_degrees), 1 + zoom * spec.zoom
    cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
    flip = -1 if spec.mirror and rng.random() < 0.5 else 1
    view = [[flip * cos, -sin, right * spec.zoom], [flip * sin, cos, down * spec.zoom]]
    grid = functional.affine_grid(torch.tensor([view]).float(), [1, *image.shape], False)
    # Bilinear sampling would blur every training image, and no test image.
    warped = functional.grid_sample(image[None], grid, "bicubic", "border", False)[0].clamp(0, 1)
    adjusted = warped ** (1 + gamma * spec.intensity) * (1 + contrast * spec.intensity)
    return torch.add(adjusted, brightness * spec.intensity / 2).float()


def iterate_batches(
    activity: str, samples: Dataset[Batch], count: int, workers: int
) -> Iterator[Batch]:
    """Yield the first `count` samples in order, in batches."""
    loader = DataLoader(samples, BATCH_SIZE, sampler=range(count), num_workers=workers)
    for done, batch in enumerate(loader, 1):
        yield batch
        if done % 10 == 0 or done == len(loader):
            log_progress(activity, done, len(loader))
