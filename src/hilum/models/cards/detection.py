"""The card of a detection model."""

from hilum.models.bundle import Card, Trained
from hilum.spec.detection import Detector, Preprocessing


class Member(Trained):
    detector: Detector
    anchors_mm: list[float]


class DetectionCard(Card):
    task: str = "detection"
    preprocessing: Preprocessing
    members: list[Member]
