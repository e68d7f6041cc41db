"""The model card: what a model file says about its networks, their data and their score."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Literal, TypedDict

from pydantic import BaseModel, ConfigDict

from hilum.datasets.manifest import Case, ScanRecord
from hilum.errors import RefusalError
from hilum.models.seen import SeenData, make_seen_data_check
from hilum.models.training_range import TrainingRange
from hilum.spec.lung_masks import LungMasking
from hilum.spec.models import ModelSpec

SEEN = "The model has seen this scan's id or patient in training or validation."
NO_THRESHOLD = (
    "The model has no threshold of its own, as an older Hilum trained it. To get findings, pass "
    "--threshold, or set prediction.threshold in a run. Its report gives a score threshold for "
    "each number of false positives per scan."
)


class Lineage(TypedDict):
    """The fields of `Trained`."""

    learning_rate: float
    validation_score: float
    fold: str
    trained_as: str
    seen: list[SeenData]


class Trained(BaseModel):
    """The record of how one network was trained."""

    model_config = ConfigDict(extra="allow")

    learning_rate: float
    validation_score: float
    fold: str
    trained_as: str  # the key of the step
    seen: list[SeenData]  # in training or validation: its own, and that of models it builds on

    @property
    def design(self) -> ModelSpec:
        """The network's block of the spec, which each task's subclass supplies."""
        raise NotImplementedError


class Score(BaseModel):
    name: str
    value: float
    interval: tuple[float, float] | None  # none if the test set is too small to support one
    # True for k folds: each scan was scored by one fold's members, and this model merges them all.
    is_estimate: bool
    partial: str | None = None  # such as "1 of 10 folds", if the others were not run
    caveat: str | None


class Card(BaseModel):
    """The card fields of all tasks. A task's own fields stay unparsed until `Bundle.of`."""

    model_config = ConfigDict(extra="allow")

    format_version: Literal[2] = 2
    task: str
    members: Sequence[Trained]
    score: Score | None = None
    provenance: dict[str, str] = {}
    training_range: TrainingRange | None = None

    # The lists that have one entry for each set of weights, in the file's order.
    WEIGHTED: ClassVar[tuple[str, ...]] = ("members",)

    @property
    def is_complete(self) -> bool:
        """Whether the model can predict. The output of one training step may lack parts."""
        return True

    @property
    def label_names(self) -> list[str]:
        """The names of the model's classes or mask labels."""
        return []

    @property
    def finds_lungs(self) -> bool:
        """Whether another task can use the model as its `lungMask`."""
        return False

    @property
    def carried_lung_model(self) -> "Card | None":
        """The lung model whose weights come last in the file."""
        return None

    def describe_differences(self, record: ScanRecord) -> list[str]:
        """Return a remark for each way in which a scan is unlike those that the model is for."""
        return self.training_range.describe_differences(record) if self.training_range else []

    def choose_threshold(
        self, threshold: float | None, false_positives: float | None
    ) -> float | None:
        """Return the lowest probability of a finding, from a user's choice or the model's own."""
        if (threshold, false_positives) != (None, None):
            raise RefusalError(f"A threshold is for detection, and this model is for {self.task}.")
        return None

    def warm_start_needs(self, settings: Any) -> str | None:
        """Name a setting that the task's block must have to start from these weights."""
        return None


class MaskedCard(Card):
    """The card of a model that may carry a lung model, whose weights come last in the file."""

    preprocessing: LungMasking
    lung_model: Card | None = None

    @property
    def is_complete(self) -> bool:
        return not self.preprocessing.mask_model or self.lung_model is not None

    @property
    def carried_lung_model(self) -> Card | None:
        return self.lung_model


def make_seen_check(members: Iterable[Trained]) -> Callable[[Case], bool]:
    """Return a test for whether any of the networks has seen a case or its patient."""
    return make_seen_data_check(training for member in members for training in member.seen)
