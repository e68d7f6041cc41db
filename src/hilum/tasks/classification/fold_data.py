"""A fold's slices, as the networks and the heads take them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from statistics import fmean

import numpy as np

from hilum.datasets.manifest import Case
from hilum.datasets.splits import make_class_check
from hilum.errors import RefusalError
from hilum.tasks.classification.nn.fitting import Examples
from hilum.tasks.classification.nn.samples import EvaluationDataset, LabelledSlice, iterate_batches
from hilum.tasks.classification.slice_index import (
    SliceRef,
    are_labels_by_scan,
    drop_duplicate_slices,
    list_slices,
)
from hilum.tasks.classification.slices import PreparedSlices
from hilum.training.batches import Batch
from hilum.training.validation import sample_evenly
from hilum.worker.channels import count_channels
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans

FEWEST_SLICES_OF_A_SCAN = 32  # when a large set is thinned
ENOUGH_MARKED_SCANS = 20  # for a class to do without its other scans


class FoldData:
    def __init__(self, context: Context) -> None:
        self._context, self._scans = context, PreparedScans(context)
        self.fold = context.manifest.fold(context.step.arguments["fold"])
        self.channels = count_channels(context)
        self._training, self._validation = drop_duplicate_slices(context, self.fold)
        check = make_class_check(context.manifest.classes)
        for part in (self._training, self._validation):
            if lacking := check([one.case for one in part]):
                raise RefusalError(
                    f"Once duplicates of images in its other sets are removed, {self.fold.name} "
                    f"has no {lacking} to train or validate on. Give identical images the same "
                    "patient id."
                )

    @cached_property
    def training(self) -> list[LabelledSlice]:
        return self._label(self._training)

    @cached_property
    def validation(self) -> list[LabelledSlice]:
        return self._label(self._validation)

    @cached_property
    def test(self) -> list[LabelledSlice]:
        return self._label(list_slices(self._context, self.fold.test))

    def stage(self) -> None:
        scans = [*self.fold.training, *self.fold.validation, *self.fold.test]
        self._scans.stage(self._scans.accepted(scans))

    def batches(self, activity: str, slices: Sequence[LabelledSlice]) -> Iterator[Batch]:
        dataset, resources = EvaluationDataset(slices, self.channels), self._context.spec.resources
        return iterate_batches(activity, dataset, len(slices), resources.loader_workers)

    def choose_examples(
        self, limit: int, *, is_frozen: bool
    ) -> tuple[list[LabelledSlice], Examples]:
        """Return up to about `limit` training slices, and then a quarter as many of validation.

        Frozen layers have trained on no patient, so each can validate a head that leaves them out.
        """
        training, validation = thin_out(self.training, limit), thin_out(self.validation, limit // 4)
        slices = training + validation
        return slices, Examples(
            labels=np.array([one.label for one in slices]),
            patients=np.unique([one.patient for one in slices], return_inverse=True)[1],
            scans=np.unique([one.scan for one in slices], return_inverse=True)[1],
            shows_lesion=np.array([one.shows_lesion for one in slices], float),
            is_validation=np.arange(len(slices)) >= (0 if is_frozen else len(training)),
            by_scan=are_labels_by_scan(self._context),
        )

    def _label(self, slices: list[SliceRef]) -> list[LabelledSlice]:
        classes, labelled = self._context.manifest.classes, []
        for case, own in groupby(slices, lambda one: one.case):
            folder, label = self._scans.staged(case), classes.index(case.label or "")
            marked = self._find_lesion_slices(case)
            labelled += [
                LabelledSlice(
                    name, folder, n, label, case.patient, case.id, n in marked if marked else None
                )
                for _, n, name, _ in own
            ]
        return labelled

    def _find_lesion_slices(self, case: Case) -> set[int]:
        """Return the slices that the source lists as showing a lesion, or that a mask touches."""
        names = self._context.records[case.id].slices
        if case.mask and len(names) > 1:
            lesions = PreparedSlices.open(self._scans.staged(case)).lesions
            assert lesions is not None
            return set(np.flatnonzero(lesions.any(axis=(1, 2))).tolist())
        return {n for n, name in enumerate(names) if name in case.lesion_slices}


def keep_lesion_slices(slices: Sequence[LabelledSlice]) -> list[LabelledSlice]:
    """Keep the slices that a network can learn their scan's class from, as far as marks tell."""
    marked: dict[int, set[str]] = defaultdict(set)
    for one in slices:
        if one.shows_lesion:
            marked[one.label].add(one.scan)
    return [
        one
        for one in slices
        if one.shows_lesion
        or (len(marked[one.label]) < ENOUGH_MARKED_SCANS and one.scan not in marked[one.label])
    ]


def thin_out(slices: Sequence[LabelledSlice], limit: int) -> list[LabelledSlice]:
    """Keep about `limit` slices, in the classes' proportions. Thin each scan, then drop scans."""
    if len(slices) <= limit:
        return list(slices)
    scans = [list(own) for _, own in groupby(slices, lambda one: one.scan)]
    per_scan = max(limit // len(scans), FEWEST_SLICES_OF_A_SCAN)
    scans = [sample_evenly(own, per_scan, group=lambda one: one.shows_lesion) for own in scans]
    share, kept = limit / len(scans) / fmean(map(len, scans)), []
    for label in sorted({one.label for one in slices}):
        of_class = [own for own in scans if own[0].label == label]
        kept += sample_evenly(of_class, max(math.ceil(share * len(of_class)), 2))
    return [one for own in kept for one in own]
