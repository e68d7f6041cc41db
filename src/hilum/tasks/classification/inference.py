"""A model file's networks, ready to classify slices."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch

from hilum.errors import RefusalError
from hilum.imaging.stacks import Masker
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.spec.classification import Preprocessing
from hilum.spec.resources import Resources
from hilum.task import Inference
from hilum.tasks.classification.blanking import blank_outside_lungs
from hilum.tasks.classification.card import ClassificationCard
from hilum.tasks.classification.nn.backbones import SkipRandomWeights
from hilum.tasks.classification.nn.fusion import FusedClassifier, Reading
from hilum.tasks.classification.nn.heads import load_head
from hilum.tasks.classification.nn.network import ClassifierNetwork
from hilum.tasks.classification.nn.samples import BATCH_SIZE, as_images
from hilum.tasks.classification.pooling import SliceResults, are_familiar
from hilum.tasks.classification.prediction import ClassPrediction, HeatMaps
from hilum.tasks.classification.slices import PreparedSlices
from hilum.training.devices import load_weights, move_to_device


class ClassificationInference(Inference[PreparedSlices]):
    def open(self, folder: Path) -> PreparedSlices:
        return PreparedSlices.open(folder)

    @torch.inference_mode(False)  # heat maps need gradients, whatever the caller has set
    def load(
        self, bundle: Bundle[Card], device: torch.device, resources: Resources
    ) -> Callable[[PreparedSlices, bool], ClassPrediction]:
        own = bundle.of(ClassificationCard)
        return partial(_predict, own.card, _load_fused(own, device), device)

    def mask_lungs(
        self, sample: PreparedSlices, masker: Masker, settings: Preprocessing
    ) -> tuple[PreparedSlices, list[str]]:
        return blank_outside_lungs(sample, masker, settings)


INFERENCE = ClassificationInference()


@torch.inference_mode(False)
def _predict(
    card: ClassificationCard,
    model: FusedClassifier,
    device: torch.device,
    slices: PreparedSlices,
    explain: bool,
) -> ClassPrediction:
    if (channels := slices.pixels.shape[1]) not in (1, card.channels):
        raise RefusalError(f"it has {channels} channels, and the model takes {card.channels}")
    pixels = np.array(slices.pixels)
    batches = as_images(pixels, card.channels).split(BATCH_SIZE)

    @lru_cache(1)  # the heat maps of a single batch need no second pass
    def read(number: int) -> Reading:
        return model.read(batches[number].to(device))

    rows = torch.cat([read(n).probabilities for n in range(len(batches))]).double().cpu().numpy()
    rows, pooling = SliceResults(rows, card.pooling).withhold_if_unfamiliar()
    prediction = ClassPrediction(card.classes, rows, slices.names, pooling=pooling)
    # Counted, not named: in a run, the names are in the scan's record.
    if (left_out := int((~are_familiar(rows)).sum())) and not prediction.is_unfamiliar:
        prediction.notes.append(
            f"{left_out} of its {len(rows)} slices are unlike the training data, and had no say."
        )
    if not explain:
        return prediction
    heat = np.zeros_like(pixels[:, 0], np.float32)
    if not prediction.is_unfamiliar:
        label = card.classes.index(prediction.label)
        maps = [
            model.compute_heat(read(n), torch.full([len(batch)], label, device=device))
            for n, batch in enumerate(batches)
        ]
        heat = torch.cat(maps).cpu().numpy()
    return replace(prediction, heat_maps=HeatMaps(pixels, heat))


def load_members(
    bundle: Bundle[ClassificationCard], device: torch.device
) -> list[ClassifierNetwork]:
    """Load each member. The folds of a frozen one share a network."""
    card, networks = bundle.card, {}
    for trained, weights in zip(card.members, bundle.weights, strict=False):
        if trained.trained_as not in networks:
            with SkipRandomWeights():
                one = ClassifierNetwork(
                    trained.classifier.backbone, card.channels, len(card.classes)
                )
            load_weights(one, weights)
            networks[trained.trained_as] = move_to_device(one, device).eval().requires_grad_(False)
    return [networks[trained.trained_as] for trained in card.members]


def _load_fused(bundle: Bundle[ClassificationCard], device: torch.device) -> FusedClassifier:
    card, members, heads = bundle.card, load_members(bundle, device), []
    for fusion, weights in zip(card.fusions, bundle.weights[len(members) :], strict=True):
        own = [m for m, t in zip(members, card.members, strict=True) if t.fold == fusion.fold]
        taps = [(member, choice.layer) for member, choice in zip(own, fusion.layers, strict=True)]
        heads.append((load_head(weights, device), taps))
    return FusedClassifier(heads, card.mirror)
