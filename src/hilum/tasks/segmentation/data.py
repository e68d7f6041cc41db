"""Listing images with their masks, and reading them as stacks of axial slices."""

from dataclasses import dataclass

from hilum.datasets.layouts.masked_images import index_pairs, refuse_mixed_kinds
from hilum.datasets.layouts.prediction_sources import has_masks, list_unlabelled_images
from hilum.datasets.listing import Listing, SourceMetadata
from hilum.datasets.manifest import Case, ScanRecord
from hilum.datasets.splits import SplitCheck
from hilum.errors import RefusalError
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.in_memory import ScanInput
from hilum.imaging.io.stack_files import LoadedStack, encode_labels, read_reference, read_stack
from hilum.imaging.lungs.graph_cut import graph_cut_lungs
from hilum.imaging.lungs.survey import survey_lungs
from hilum.imaging.stacks import Labels, Stack
from hilum.spec.data import Source
from hilum.spec.segmentation import Segmentation
from hilum.store import Store
from hilum.task import Data, Preparer
from hilum.tasks.segmentation.card import SegmentationCard
from hilum.tasks.segmentation.sample import FileGrid, StackSample, TrainingSample
from hilum.worker.channels import refuse_odd_channels
from hilum.worker.context import Context

RIGHT_LUNG, LEFT_LUNG = 1, 2  # in the graph cut's masks


class StackPreparer(Preparer):
    def cache_inputs(self, case: Case) -> object:
        return self.settings, case.fingerprint, case.mask


@dataclass(frozen=True)
class TrainingPreparer(StackPreparer):
    task: Segmentation

    @property
    def settings(self) -> object:
        return self.task.preparation

    def prepare(
        self, image: ScanInput, mask: MaskInput | None
    ) -> tuple[TrainingSample, ScanRecord]:
        is_ct = self.task.preprocessing.intensities == "ct"
        opened = read_stack(image, is_ct=is_ct)
        if mask:
            reference, notes = read_reference(mask, opened, self.task.labels)
        else:
            reference, notes = encode_labels(self._graph_cut_mask(opened.stack), self.task.labels)
        return TrainingSample(opened.stack, reference, self.task), _record(opened, notes, is_ct)

    def check(self, context: Context, cases: list[Case], records: dict[str, ScanRecord]) -> None:
        refuse_odd_channels(records.values())

    def _graph_cut_mask(self, stack: Stack) -> Labels:
        sides = [{RIGHT_LUNG, LEFT_LUNG} & set(label.values) for label in self.task.labels]
        if not stack.is_oriented and any(len(own) == 1 for own in sides):
            raise RefusalError(
                "its header gives no orientation, so the graph cut cannot tell its right lung from "
                "its left; save it with its orientation, or make both lungs one label"
            )
        mask = graph_cut_lungs(stack)
        if len(mask) > 1 and not mask.any():
            raise RefusalError("the graph cut finds no lungs in it; remove it")
        return mask if self.task.labels else mask.clip(max=1)


@dataclass(frozen=True)
class PredictionPreparer(StackPreparer):
    card: SegmentationCard

    @property
    def settings(self) -> object:
        return "input", self.card.labels, self.card.preprocessing.intensities

    def prepare(self, image: ScanInput, mask: MaskInput | None) -> tuple[StackSample, ScanRecord]:
        is_ct = self.card.preprocessing.intensities == "ct"
        opened = read_stack(image, is_ct=is_ct)
        reference, notes = read_reference(mask, opened, self.card.labels) if mask else (None, [])
        return StackSample(opened.stack, get_file_grid(opened), reference), _record(
            opened, notes, is_ct
        )


class SegmentationData(Data[Segmentation, SegmentationCard]):
    SHARES_PREPARED_SCANS = True  # a model takes the stacks as they were read

    def list_for_training(
        self, settings: Segmentation, source: Store, spec: Source, known: SourceMetadata
    ) -> Listing:
        return index_pairs(source, spec, known, with_masks=settings.masks == "files")

    def has_labels(self, card: SegmentationCard, source: Store, spec: Source) -> bool:
        return has_masks(source, spec)

    def list_for_prediction(
        self, source: Store, spec: Source, known: SourceMetadata, *, labelled: bool
    ) -> Listing:
        if labelled:
            return index_pairs(source, spec, known, with_masks=True)
        return list_unlabelled_images(source, spec, known, to_segment=True)

    def reconcile_sources(self, cases: dict[str, Case]) -> list[str]:
        refuse_mixed_kinds("The run", cases.values())
        return []

    def split_check(self, label_names: list[str]) -> SplitCheck:
        return lambda cases: None if any(not case.refusal for case in cases) else "usable image"

    def training_preparer(self, settings: Segmentation) -> Preparer:
        return TrainingPreparer(settings)

    def prediction_preparer(self, card: SegmentationCard) -> Preparer:
        return PredictionPreparer(card)


DATA = SegmentationData()


def get_file_grid(opened: LoadedStack) -> FileGrid | None:
    if (volume := opened.volume) is None:
        return None
    geometry = volume.GetSize(), volume.GetOrigin(), volume.GetSpacing(), volume.GetDirection()
    return FileGrid(*geometry, opened.stack.is_oriented)


def _record(opened: LoadedStack, mask_notes: list[str], is_ct: bool) -> ScanRecord:
    stack = opened.stack
    record = ScanRecord(
        size=stack.shape[::-1],
        spacing_mm=[] if stack.spacing_mm is None else stack.spacing_mm[::-1].tolist(),
        channels=len(stack.values),
        thickness_mm=opened.thickness_mm,
        notes=opened.notes + mask_notes,
    )
    if is_ct and stack.spacing_mm is not None:
        record.lungs_ml, record.lungs_cut_off = survey_lungs(stack.values[0], stack.spacing_mm)
    return record
