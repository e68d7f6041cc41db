"""The card of a detection model."""

from pydantic import BaseModel

from hilum.datasets.manifest import ScanRecord
from hilum.errors import RefusalError
from hilum.models.card import NO_THRESHOLD, MaskedCard, Trained
from hilum.models.training_range import TrainingRange
from hilum.scoring.operating_points import Thresholds
from hilum.spec.detection import NO_MASK, Detection, Detector, Preprocessing
from hilum.tasks.detection.nn.fusion import Vote


class TrainedDetector(Trained):
    detector: Detector
    generator: Detector | None = None  # of a reducer's candidates; it has the anchors
    anchors_mm: list[float]
    finds_masses: bool = False
    vote: Vote | None = None  # none from Hilum 0.1.0, whose members are merged by clustering

    @property
    def design(self) -> Detector:
        return self.detector


class OperatingPoint(BaseModel):
    """The model's own threshold, and those for other rates, all from its validation scans."""

    threshold: float
    fold_thresholds: dict[str, float]  # for each fold's members alone, from that fold's scans
    thresholds: Thresholds


class DetectionCard(MaskedCard):
    task: str = "detection"
    preprocessing: Preprocessing
    members: list[TrainedDetector]
    operating_point: OperatingPoint | None = None  # none from Hilum 0.1.0

    def choose_threshold(
        self, threshold: float | None, false_positives: float | None
    ) -> float | None:
        if threshold is not None:
            if false_positives is not None:
                raise RefusalError("Give a threshold or a number of false positives, not both.")
            if not 0 <= threshold <= 1:
                raise RefusalError(f"A threshold lies between 0 and 1, and {threshold:g} does not.")
            return threshold
        if false_positives is None:
            return self.operating_point.threshold if self.operating_point else None
        if self.operating_point is None:
            raise RefusalError(NO_THRESHOLD)
        return self.operating_point.thresholds.find(false_positives)

    def describe_differences(self, record: ScanRecord) -> list[str]:
        known = self.training_range or TrainingRange()
        if self.preprocessing.lung_mask != NO_MASK:  # whatever it was trained on
            known = known.model_copy(update={"has_whole_lungs": True})
        return known.describe_differences(record)

    def warm_start_needs(self, settings: Detection) -> str | None:
        spacing_mm = self.preprocessing.spacing_mm
        fits = spacing_mm == settings.preprocessing.spacing_mm
        return None if fits else f"preprocessing.spacingMm: {spacing_mm}"


CARD = DetectionCard
