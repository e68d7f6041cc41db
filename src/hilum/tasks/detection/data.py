"""Listing CT scans with their nodules, and preparing them for a detector."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from hilum.datasets.dicom.reconstructions import deduplicate_reconstructions
from hilum.datasets.layouts.annotated_scans import has_annotations, index_source
from hilum.datasets.layouts.prediction_sources import list_unlabelled_scans
from hilum.datasets.listing import Listing, SourceMetadata
from hilum.datasets.manifest import Case, ScanRecord
from hilum.datasets.splits import SplitCheck, check_has_nodules
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.in_memory import ScanInput
from hilum.imaging.io.reading import read_ct_volume
from hilum.imaging.lungs.survey import survey_lungs
from hilum.imaging.prepared import PreparedScan
from hilum.imaging.resampling import compute_world_bounds
from hilum.imaging.volume import Volume
from hilum.spec.data import Source
from hilum.spec.detection import Detection, Preprocessing
from hilum.store import Store
from hilum.task import Data, Preparer
from hilum.tasks.detection.card import DetectionCard
from hilum.tasks.detection.label_checks import check_against_labels
from hilum.tasks.detection.preprocessing import prepare
from hilum.worker.context import Context


@dataclass(frozen=True)
class ScanPreparer(Preparer):
    preprocessing: Preprocessing

    @property
    def settings(self) -> object:
        return self.preprocessing.for_key()

    def read(self, image: ScanInput | Volume) -> Volume:
        return image if isinstance(image, Volume) else read_ct_volume(image)

    def prepare(
        self, image: ScanInput | Volume, mask: MaskInput | None
    ) -> tuple[PreparedScan, ScanRecord]:
        volume = self.read(image)
        ct = volume.image
        scan, notes = prepare(ct, self.preprocessing)
        low_mm, high_mm = compute_world_bounds(ct)
        lungs = survey_lungs(sitk.GetArrayViewFromImage(ct), np.array(ct.GetSpacing()[::-1]))
        return scan, ScanRecord(
            size=ct.GetSize(),
            spacing_mm=ct.GetSpacing(),
            bounds_mm=[low_mm.tolist(), high_mm.tolist()],
            thickness_mm=volume.thickness_mm,
            lungs_ml=lungs.volume_ml,
            lungs_cut_off=lungs.cut_off,
            slice_numbers=volume.slice_numbers.pack() if volume.slice_numbers else None,
            notes=volume.notes + notes,
        )

    def check(self, context: Context, cases: list[Case], records: dict[str, ScanRecord]) -> None:
        check_against_labels(context, cases, records)


class DetectionData(Data[Detection, DetectionCard]):
    def list_for_training(
        self, settings: Detection, source: Store, spec: Source, known: SourceMetadata
    ) -> Listing:
        return index_source(source, spec, known)

    def has_labels(self, card: DetectionCard, source: Store, spec: Source) -> bool:
        return has_annotations(source, spec)

    def list_for_prediction(
        self, source: Store, spec: Source, known: SourceMetadata, *, labelled: bool
    ) -> Listing:
        return (
            index_source(source, spec, known)
            if labelled
            else list_unlabelled_scans(source, spec, known)
        )

    def reconcile_sources(self, cases: dict[str, Case]) -> list[str]:
        return deduplicate_reconstructions(cases)

    def split_check(self, label_names: list[str]) -> SplitCheck:
        return check_has_nodules

    def training_preparer(self, settings: Detection) -> Preparer:
        return ScanPreparer(settings.preprocessing)

    def prediction_preparer(self, card: DetectionCard) -> Preparer:
        return ScanPreparer(card.preprocessing)


DATA = DetectionData()
