"""Listing pictures and volumes with their classes, and cutting them into slices."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hilum.datasets.layouts.labelled_images import index_images
from hilum.datasets.layouts.prediction_sources import (
    has_classes,
    list_labelled_images,
    list_unlabelled_images,
)
from hilum.datasets.listing import Listing, SourceMetadata
from hilum.datasets.manifest import Case, ScanRecord
from hilum.datasets.splits import SplitCheck, make_class_check
from hilum.imaging.drawn_mask import DrawnMask, MaskInput
from hilum.imaging.io.in_memory import ScanInput
from hilum.imaging.lungs.graph_cut import METHODS
from hilum.spec.classification import Classification, Preprocessing
from hilum.spec.data import Source
from hilum.store import Store
from hilum.task import Data, Preparer
from hilum.tasks.classification.blanking import blank_outside_body, blank_outside_lungs
from hilum.tasks.classification.card import ClassificationCard
from hilum.tasks.classification.slices import PreparedSlices
from hilum.tasks.classification.slicing import make_slices
from hilum.worker.channels import refuse_odd_channels
from hilum.worker.context import Context


@dataclass(frozen=True)
class SlicePreparer(Preparer):
    preprocessing: Preprocessing
    keep_window: bool = False  # also on values that cannot be Hounsfield units

    @property
    def settings(self) -> object:
        settings = self.preprocessing.for_key()
        return (
            (settings, "keep window")
            if self.keep_window and self.preprocessing.window
            else settings
        )

    def prepare(
        self, image: ScanInput, mask: MaskInput | None
    ) -> tuple[PreparedSlices, ScanRecord]:
        assert not isinstance(mask, DrawnMask), "only segmentation lists SEG and RTSTRUCT files"
        slices = make_slices(image, mask, self.preprocessing, keep_window=self.keep_window)
        count, channels, *sides = slices.pixels.shape
        record = ScanRecord(
            size=[*sides, count],
            channels=channels,
            slices=dict(zip(slices.names, map(_pixel_digest, slices.pixels), strict=True)),
            notes=slices.notes,
        )
        if masker := METHODS.get(self.preprocessing.lung_mask or ""):
            slices, notes = blank_outside_lungs(slices, masker, self.preprocessing)
            record.notes += notes
        elif self.preprocessing.body_mask and not self.preprocessing.lung_mask:
            slices = blank_outside_body(slices)
        return slices, record

    def check(self, context: Context, cases: list[Case], records: dict[str, ScanRecord]) -> None:
        refuse_odd_channels(records.values())


class ClassificationData(Data[Classification, ClassificationCard]):
    def list_for_training(
        self, settings: Classification, source: Store, spec: Source, known: SourceMetadata
    ) -> Listing:
        return index_images(source, spec, known)

    def has_labels(self, card: ClassificationCard, source: Store, spec: Source) -> bool:
        return has_classes(source, spec, card.classes)

    def list_for_prediction(
        self, source: Store, spec: Source, known: SourceMetadata, *, labelled: bool
    ) -> Listing:
        if labelled:
            return list_labelled_images(source, spec, known)
        return list_unlabelled_images(source, spec, known, to_segment=False)

    def split_check(self, label_names: list[str]) -> SplitCheck:
        return make_class_check(label_names)

    def training_preparer(self, settings: Classification) -> Preparer:
        return SlicePreparer(settings.preprocessing)

    def prediction_preparer(self, card: ClassificationCard) -> Preparer:
        return SlicePreparer(
            card.preprocessing, keep_window=card.pooling is None
        )  # as 0.1.0 trained


DATA = ClassificationData()


def _pixel_digest(image: NDArray[np.uint8]) -> str:
    """Hash a slice. Grey is the same image whether or not it lies among colour ones."""
    distinct = image[:1] if (image == image[0]).all() else image
    return hashlib.sha256(distinct.tobytes()).hexdigest()[:20]
