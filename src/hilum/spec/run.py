"""The TrainingRun, shaped as a Kubernetes object."""

from functools import cache
from typing import Any, Literal, Self, TypeVar, get_args

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from hilum.spec.base import Block, Name
from hilum.spec.classification import Classification
from hilum.spec.data import DataSpec, Split
from hilum.spec.detection import Detection
from hilum.spec.prediction import PredictionSpec
from hilum.spec.promotion import Promotion
from hilum.spec.resources import Placement, Resources
from hilum.spec.segmentation import Segmentation
from hilum.spec.task import TaskSpec
from hilum.spec.training import TrainingSpec

ONLY_FOR_TRAINING = ("split", "training", "promotion")
TRAINING_SOURCE_RULE = "only a prediction run reads a server; to train, use `hilum import` first"

TaskBlock = TypeVar("TaskBlock", bound=Block)


class Metadata(Block):
    name: Name
    """The run's name, as `hilum status`, `logs`, `report` and `predict` take it."""
    namespace: Name | None = None
    """For Kubernetes; `hilum run` ignores it."""
    labels: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""
    annotations: dict[str, str] = {}
    """For Kubernetes; `hilum run` ignores them."""


class RunSpec(Block):
    data: DataSpec
    """The scans and their labels."""
    split: Split = Split()
    detection: Detection | None = None
    """Lung-nodule detection, by default with a 3D R-FCN (region-based fully convolutional network). A run has exactly one task."""
    segmentation: Segmentation | None = None
    """Segmentation of slices or volumes with U-Nets. A run has exactly one task."""
    classification: Classification | None = None
    """Classification of slices with a heat-map-guided ensemble. A run has exactly one task."""
    prediction: PredictionSpec | None = None
    """Applies an existing model of any task, and trains nothing. It takes the place of a task."""
    training: TrainingSpec = TrainingSpec()
    """How each network is trained."""
    promotion: Promotion | None = None
    """The promotion gate: compares the run's model with the current model of a stable name, and gives it the name if it passes."""
    resources: Resources = Resources()
    placement: Placement = Placement()
    """Where all pods go, on top of the chart's own placement. `hilum run` ignores it."""
    gpu_placement: Placement = Placement()
    """Added to `placement` for the pods that use GPUs."""
    suspend: bool = False
    """Pause the run: the controller removes its Jobs, whose trainings save a checkpoint. Unset it to resume."""
    retry: int = Field(default=0, ge=0)
    """Increase this number to make the controller retry the failed steps, from their checkpoints."""

    @classmethod
    @cache
    def task_blocks(cls) -> dict[str, type[TaskSpec]]:
        """Return the type of each task's block, by its name."""
        return {
            name: kind
            for name, field in cls.model_fields.items()
            for kind in get_args(field.annotation)
            if isinstance(kind, type) and issubclass(kind, TaskSpec)
        }

    @classmethod
    def exclusive_blocks(cls) -> list[str]:
        """Return the names of the blocks of which a run has exactly one."""
        return [*cls.task_blocks(), "prediction"]

    @classmethod
    def recipe_blocks(cls) -> list[str]:
        """Return the names of the blocks that shape a run's results."""
        return ["data", "split", *cls.exclusive_blocks(), "training"]

    @property
    def task(self) -> str:
        """The name of the run's task, or `prediction`."""
        return next(name for name in self.exclusive_blocks() if getattr(self, name))

    @property
    def settings(self) -> TaskSpec:
        """The block of a run that trains."""
        return self.block(TaskSpec)

    @property
    def named_models(self) -> list[str]:
        """The runs and files that the run takes weights from."""
        return (self.prediction or self.settings).named_models

    @property
    def caveat(self) -> str | None:
        """What is shown beside every score."""
        own = None if self.prediction else self.settings.caveat
        return " ".join(filter(None, (self.data.caveat, own))) or None

    def block(self, kind: type[TaskBlock]) -> TaskBlock:
        """Return the task's settings, for code that knows which task it serves."""
        settings = getattr(self, self.task)
        assert isinstance(settings, kind)
        return settings

    def recipe(self) -> dict[str, Any]:
        """Return the settings that shape results. The others may change while a run goes on."""
        mutable = {name: set(kind.MUTABLE) for name, kind in self.task_blocks().items()}
        blocks = set(self.recipe_blocks())
        if self.prediction:
            blocks -= set(ONLY_FOR_TRAINING)
        return self.model_dump(mode="json", include=blocks, exclude=mutable, exclude_none=True)

    def without_warm_start(self) -> Self:
        """Return the spec without any `startFrom` of the promotion's name, which has no model yet."""
        assert self.promotion
        task = self.settings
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
        tasks = (kind for name, kind in cls.task_blocks().items() if given.get(name) is not None)
        for name, defaults in next(tasks, TaskSpec).DEFAULTS.items():
            if isinstance(block := given.get(name, {}), dict):
                unset = {k: v for k, v in defaults.items() if to_snake(k) not in block}
                given = given | {name: unset | block}
        return given

    @model_validator(mode="after")
    def _has_one_task(self) -> Self:
        names = self.exclusive_blocks()
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"set exactly one of {', '.join(names)}; write {{}} for its defaults")
        return self

    @model_validator(mode="after")
    def _prediction_trains_nothing(self) -> Self:
        for name in ONLY_FOR_TRAINING:
            if self.prediction and getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"a run with prediction trains nothing; remove {name}")
        if self.data.query and not self.prediction:
            raise ValueError(TRAINING_SOURCE_RULE)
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
