"""A fold's members, fine-tuned or frozen, and the pooled features of their layers."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file
from torch import Tensor

from hilum.models.bundle import Bundle
from hilum.spec.classification import Classification, Classifier
from hilum.tasks.classification.card import ClassificationCard, TrainedClassifier
from hilum.tasks.classification.fold_data import FoldData
from hilum.tasks.classification.inference import load_members
from hilum.tasks.classification.nn.heads import pool_layers
from hilum.tasks.classification.nn.samples import LabelledSlice
from hilum.tasks.classification.plan import features_name
from hilum.tasks.classification.training import make_member_card
from hilum.worker.context import Context
from hilum.worker.lung_model import load_lung_model
from hilum.worker.scans import PreparedScans
from hilum.worker.trained import list_seen_data, load_best_bundle

WEIGHTS_FILE = "weights.safetensors"
SLICES_AT_ONCE = 4096


class Member:
    def __init__(self, context: Context, name: str, data: FoldData, device: torch.device) -> None:
        self._data, self._device = data, device
        self.design = context.spec.block(Classification).model(name)
        if self.design.fine_tune:
            self.bundle = load_best_bundle(context, name, data.fold.name).of(ClassificationCard)
        else:
            self.bundle = _load_frozen(context, self.design, data)
        (self.network,) = load_members(self.bundle, device)
        self._fetch = cache(partial(context.input, features_name(name)))  # which checks the file
        self._starts = locate_scans(context)

    def read_features(
        self, slices: Sequence[LabelledSlice], layers: Sequence[str]
    ) -> list[NDArray[np.float32]]:
        """Return each layer's features (slices, d). A frozen member's are stored already."""
        if not self.design.fine_tune:
            rows = [self._starts[one.scan] + one.number for one in slices]
            return [np.load(self._fetch(f"{layer}.npy"), mmap_mode="r")[rows] for layer in layers]
        pooled = []
        for batch in self._data.batches("reading features", slices):
            images = batch["images"].to(self._device)
            maps = self.network.read_layers(images, layers, self.bundle.card.mirror)
            pooled.append([pool_layers([layer]).cpu() for layer in maps])
        return [torch.cat(layer).numpy() for layer in zip(*pooled, strict=True)]


def iterate_features(
    taps: Sequence[tuple[Member, str]], slices: Sequence[LabelledSlice]
) -> Iterator[tuple[Sequence[LabelledSlice], Tensor]]:
    """Yield the slices in parts, each with the joined features of one layer of each member."""
    for first in range(0, len(slices), SLICES_AT_ONCE):
        part = slices[first : first + SLICES_AT_ONCE]
        yield (
            part,
            torch.tensor(np.hstack([m.read_features(part, [layer])[0] for m, layer in taps])),
        )


def locate_scans(context: Context) -> dict[str, int]:
    """Return the first row of each accepted scan in a frozen member's features."""
    scans = [scan for scan in context.manifest.cases if not context.records[scan].refusal]
    counts = (len(context.records[scan].slices) for scan in scans)
    return dict(zip(scans, accumulate(counts, initial=0), strict=False))


def _load_frozen(
    context: Context, design: Classifier, data: FoldData
) -> Bundle[ClassificationCard]:
    """Return the pretrained network, as having seen the patients that the fold's heads see."""
    step, lungs = features_name(design.name), load_lung_model(context)
    training, validation = PreparedScans(context).list_fitting_cases()
    tested = [context.manifest.cases[scan] for scan in data.fold.test]
    member = TrainedClassifier(
        classifier=design,
        learning_rate=0,
        validation_score=0,
        fold=data.fold.name,
        trained_as=context.step.needs[step],
        seen=list_seen_data(training + validation, lungs.card.members if lungs else (), tested),
    )
    return Bundle(make_member_card(context, member), [load_file(context.input(step, WEIGHTS_FILE))])
