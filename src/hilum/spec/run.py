"""The TrainingRun, shaped as a Kubernetes object."""

from typing import Any, Literal, Self, TypeVar

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from hilum.spec.base import Block, Name
from hilum.spec.classification import Classification
from hilum.spec.data import Data, Split
from hilum.spec.detection import Detection
from hilum.spec.prediction import Prediction
from hilum.spec.promotion import Promotion
from hilum.spec.resources import Placement, Resources
from hilum.spec.segmentation import AGREEMENT, Segmentation
from hilum.spec.training import Training

TASKS = ("detection", "segmentation", "classification", "prediction")
RECIPE = ("data", "split", *TASKS, "training")
PINNED = (*RECIPE, "promotion")
ONLY_FOR_TRAINING = ("split", "training", "promotion")

# Where a task's defaults differ from the blocks' own, which are those of detection.
TASK_DEFAULTS: dict[str, dict[str, dict[str, Any]]] = {
    "segmentation": {
        "training": {
            "optimiser": "adamw",
            "learningRates": [2e-3],
            "weightDecay": 0.01,
            "stepsPerEpoch": 250,
            "warmupSteps": 100,
            "patience": 10,
        },
    },
    "classification": {
        "split": {"validationShare": 0.2},
        "training": {
            "optimiser": "adamw",
            "learningRates": [4e-4],
            "weightDecay": 0.05,
            "stepsPerEpoch": 250,
            "warmupSteps": 100,
            "patience": 10,
        },
    },
}

TaskBlock = TypeVar("TaskBlock", bound=Block)


class Metadata(Block):
    name: Name
    """What `hilum status`, `logs`, `report` and `predict` call the run."""
    namespace: Name | None = None
    """For Kubernetes; `hilum run` ignores it."""
    labels: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""
    annotations: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""


class RunSpec(Block):
    data: Data
    """The scans and their labels."""
    split: Split = Split()
    detection: Detection | None = None
    """Lung-nodule detection with a 3D R-FCN. A run has exactly one task."""
    segmentation: Segmentation | None = None
    """Segmentation of slices or volumes with U-Nets. A run has exactly one task."""
    classification: Classification | None = None
    """Classification of slices with a heat-map-guided ensemble. A run has exactly one task."""
    prediction: Prediction | None = None
    """Applies an existing model of any task, and trains nothing. It takes the place of a task."""
    training: Training = Training()
    """How each network is trained."""
    promotion: Promotion | None = None
    """Compares the run's model with that of a stable name, and moves the name if it passes."""
    resources: Resources = Resources()
    placement: Placement = Placement()
    """Where all pods go, on top of the chart's own placement. `hilum run` ignores it."""
    gpu_placement: Placement = Placement()
    """Added to `placement` for the pods that use GPUs."""
    suspend: bool = False
    """Tells the controller to checkpoint, and to remove the run's Jobs until this is unset."""
    retry: int = Field(default=0, ge=0)
    """Raise it to have the controller try the failed steps again, from their checkpoints."""

    @property
    def task(self) -> str:
        return next(task for task in TASKS if getattr(self, task))

    @property
    def indexer(self) -> str:
        """The package whose index step plans the run."""
        return "promotion" if self.promotion else self.task

    @property
    def named_models(self) -> list[str]:
        """The runs and files that the task takes weights from."""
        return list(getattr(self, self.task).named_models)

    @property
    def caveat(self) -> str | None:
        """What is shown beside every score."""
        is_agreement = self.segmentation and self.segmentation.masks != "files"
        return " ".join(filter(None, (self.data.caveat, AGREEMENT * bool(is_agreement)))) or None

    def block(self, kind: type[TaskBlock]) -> TaskBlock:
        """The task's settings, for code that knows which task it serves."""
        settings = getattr(self, self.task)
        assert isinstance(settings, kind)
        return settings

    def recipe(self) -> dict[str, Any]:
        """The settings that shape results. The others may change while a run goes on."""
        changing = {"classification": {"layers"}}
        blocks = set(RECIPE).difference(ONLY_FOR_TRAINING if self.prediction else ())
        return self.model_dump(mode="json", include=blocks, exclude=changing, exclude_none=True)

    def starting_afresh(self) -> Self:
        """As it is while the name of `promotion` has no model yet to start from."""
        assert self.promotion
        task = getattr(self, self.task)
        models = [
            m.model_copy(update={"start_from": None}) if m.start_from == self.promotion.name else m
            for m in task.models
        ]
        return self.model_copy(update={self.task: task.model_copy(update={"models": models})})

    @model_validator(mode="before")
    @classmethod
    def _add_the_tasks_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        task = next((task for task in TASKS if given.get(task) is not None), "")
        for name, defaults in TASK_DEFAULTS.get(task, {}).items():
            if isinstance(block := given.get(name, {}), dict):
                unset = {k: v for k, v in defaults.items() if to_snake(k) not in block}
                given = given | {name: unset | block}
        return given

    @model_validator(mode="after")
    def _has_one_task(self) -> Self:
        if sum(getattr(self, task) is not None for task in TASKS) != 1:
            raise ValueError(f"set exactly one of {', '.join(TASKS)}; write {{}} for its defaults")
        return self

    @model_validator(mode="after")
    def _prediction_trains_nothing(self) -> Self:
        for name in ONLY_FOR_TRAINING if self.prediction else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"a run with prediction trains nothing; remove {name}")
        return self

    @model_validator(mode="after")
    def _batch_splits_evenly(self) -> Self:
        resources = self.resources
        parts = resources.nodes * resources.processes * resources.gradient_accumulation
        if self.training.batch_size % parts:
            raise ValueError(
                f"training.batchSize ({self.training.batch_size}) must be a multiple of "
                f"resources.nodes × processes × gradientAccumulation ({parts})"
            )
        return self


class TrainingRun(Block):
    api_version: Literal["hilum.dev/v1alpha1"]
    """The version of this schema."""
    kind: Literal["TrainingRun"]
    """The kind of object."""
    metadata: Metadata
    spec: RunSpec
