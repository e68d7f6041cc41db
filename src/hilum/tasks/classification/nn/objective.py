"""Classification as the training loop sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hilum.scoring.classes import class_mean
from hilum.spec.classification import Augmentation, Classifier
from hilum.tasks.classification.nn.network import ClassifierNetwork
from hilum.tasks.classification.nn.samples import (
    BATCH_SIZE,
    BalancedDataset,
    EvaluationDataset,
    LabelledSlice,
)
from hilum.training.batches import Batch
from hilum.training.validation import MAX_VALIDATION_SLICES, sample_evenly
from hilum.training.world import World

# Keeps a member from growing so sure of its few patients that its features learn them by heart.
LABEL_SMOOTHING = 0.05


class CrossEntropy(nn.Module):
    def __init__(self, network: ClassifierNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, labels = self.network(batch["images"]), batch["labels"][:, 0]
        return {"class": functional.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)}


class ClassificationObjective:
    def __init__(
        self,
        classifier: Classifier,
        augmentation: Augmentation,
        training: EvaluationDataset,
        validation: EvaluationDataset,
        *,
        classes: int,
        seed: int,
        weights: Path | None,
    ) -> None:
        self._channels = validation.channels
        self._validation = sample_evenly(
            validation.slices, MAX_VALIDATION_SLICES, group=lambda one: one.label
        )
        self._balanced = BalancedDataset(training, augmentation, seed + classifier.seed)
        torch.manual_seed(seed + classifier.seed)
        self.network = ClassifierNetwork(classifier.backbone, training.channels, classes, weights)
        self.loss = CrossEntropy(self.network)
        self.extra_state: dict[str, Any] = {}
        for block in list(self.network.blocks.values())[: classifier.frozen_layers]:
            nn.ModuleList(block).requires_grad_(False)
        self._check_network()

    def samples(self) -> BalancedDataset:
        return self._balanced

    def validate(self, world: World) -> float:
        """Return the mean probability given to the true class, with each class counting alike."""
        self.network.eval()
        slices = self._validation
        batches = [
            slices[first : first + BATCH_SIZE] for first in range(0, len(slices), BATCH_SIZE)
        ]
        probabilities = np.concatenate(world.map("validating", self._predict_true_class, batches))
        return class_mean(probabilities, np.array([one.label for one in slices]))

    def prepare_epoch(self, world: World, epoch: int) -> None:
        """Do nothing: every epoch samples in the same way."""

    @torch.no_grad()
    def _predict_true_class(self, slices: Sequence[LabelledSlice]) -> list[float]:
        """Return each slice's probability of its own class, or 0 where float16 overflows."""
        images = [one.pixels() for one in slices]
        pixels = np.stack([np.broadcast_to(i, (self._channels, *i.shape[1:])) for i in images])
        pixels = np.ascontiguousarray(pixels)  # still bytes: the device converts them
        logits = self.network(torch.from_numpy(pixels).to(self.network.head.weight.device) / 255)
        probabilities = logits.float().softmax(dim=1).nan_to_num().tolist()
        return [row[one.label] for row, one in zip(probabilities, slices, strict=True)]

    def _check_network(self) -> None:
        """Check before training that every later step can use the network."""
        network, images = self.network.eval(), self._balanced[0]["images"][None]
        network.measure_layers(images)
        network(images).sum().backward()
        for weight in network.parameters():  # processes would wait for the gradient of an idle one
            weight.requires_grad_(weight.grad is not None)
        network.zero_grad()
