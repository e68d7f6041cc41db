"""Setting up the training of one U-Net."""

from functools import partial
from pathlib import Path

import numpy as np

from hilum.datasets.manifest import Case
from hilum.datasets.splits import SplitCheck
from hilum.models.bundle import Bundle
from hilum.models.card import Card, Lineage
from hilum.spec.segmentation import Segmentation
from hilum.task import Training, TrainingSetup
from hilum.tasks.segmentation.card import SegmentationCard, TrainedSegmenter
from hilum.tasks.segmentation.files import CONTENTS_FILE, LABELS_FILE, PIXELS_FILE
from hilum.tasks.segmentation.nn.objective import SegmentationObjective
from hilum.tasks.segmentation.nn.samples import LabelledSlices
from hilum.training.devices import load_weights
from hilum.worker.channels import count_channels, require_channels
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans


class SegmentationTraining(Training):
    def split_check(self, context: Context) -> SplitCheck:
        return partial(_check_has_labels, context)

    def set_up(self, context: Context, start: Bundle[Card] | None) -> TrainingSetup:
        settings, scans = context.spec.block(Segmentation), PreparedScans(context)
        segmenter = settings.model(context.step.arguments["model"])
        training, validation = scans.list_fitting_cases()
        channels = count_channels(context)
        objective = SegmentationObjective(
            segmenter,
            settings.augmentation,
            [partial(_open, scans.staged(case), channels) for case in training],
            [partial(_open, scans.staged(case), channels) for case in validation],
            labels=len(settings.label_names),
            seed=context.spec.training.seed,
        )
        if start:
            require_channels(context, start.of(SegmentationCard).card.channels)
            load_weights(objective.network, start.weights[0])

        def make_card(lineage: Lineage) -> SegmentationCard:
            return SegmentationCard(
                preprocessing=settings.preprocessing,
                labels=settings.labels,
                channels=channels,
                members=[TrainedSegmenter(segmenter=segmenter, **lineage)],
            )

        return TrainingSetup(objective, make_card)


TRAINING = SegmentationTraining()


def _open(folder: Path, channels: int) -> LabelledSlices:
    pixels, labels = (np.load(folder / file, mmap_mode="r") for file in (PIXELS_FILE, LABELS_FILE))
    return LabelledSlices(
        np.broadcast_to(pixels, (len(pixels), channels, *pixels.shape[2:])),
        labels,
        np.flatnonzero(np.load(folder / CONTENTS_FILE).any(axis=1)),
    )


def _check_has_labels(context: Context, cases: list[Case]) -> str | None:
    settings = context.spec.block(Segmentation)
    lacking = np.ones(len(settings.label_names), bool)
    for case in cases:
        folder = context.scan_files.fetch(context.records[case.id], context.scratch, CONTENTS_FILE)
        lacking &= ~np.load(folder / CONTENTS_FILE).any(axis=0)
        if not lacking.any():
            return None
    return (
        f"mask with {settings.labels[lacking.argmax()].name}" if settings.labels else "drawn mask"
    )
