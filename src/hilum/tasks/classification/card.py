"""The card of a classification model."""

from typing import Literal

from pydantic import BaseModel

from hilum.models.card import MaskedCard, Trained
from hilum.spec.classification import Classifier, Preprocessing
from hilum.tasks.classification.pooling import Pooling


class TrainedClassifier(Trained):
    classifier: Classifier

    @property
    def design(self) -> Classifier:
        return self.classifier


class LayerChoice(BaseModel):
    model: str
    layer: str
    chosen_by: Literal["person", "measure"]
    measure: Literal["lesion masks", "validation probe"]
    suggested: str  # by that measure


class FoldFusion(BaseModel):
    fold: str
    layers: list[LayerChoice]  # one for each of the fold's members, in their order
    penalty: float
    validation_score: float
    pooling: Pooling | None = None  # a model of release 0.1.0 has none


class ClassificationCard(MaskedCard):
    """A classifier's card. Its file holds each member's weights, then each fusion head's."""

    task: str = "classification"
    preprocessing: Preprocessing
    classes: list[str]
    channels: int
    mirror: bool  # whether it trained on mirror images, and so also predicts on them
    members: list[TrainedClassifier]
    fusions: list[FoldFusion] = []

    WEIGHTED = ("members", "fusions")

    @property
    def is_complete(self) -> bool:
        return bool(self.fusions) and super().is_complete

    @property
    def pooling(self) -> Pooling | None:
        """The attention of all folds together."""
        own = [fusion.pooling for fusion in self.fusions if fusion.pooling]
        return Pooling.average(own) if own else None

    @property
    def label_names(self) -> list[str]:
        return self.classes


CARD = ClassificationCard
