"""The segmentation task. The defaults are the recipe for two 8 GB cards."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from hilum.spec.base import Name, Recipe
from hilum.spec.lung_masks import GRAPH_CUT, THRESHOLD
from hilum.spec.models import ENSEMBLE, ModelSpec, check_models
from hilum.spec.task import TaskSpec

AGREEMENT = "The masks come from the graph cut, so this score is agreement with it, not accuracy."


class Preprocessing(Recipe):
    size_pixels: int = Field(default=256, ge=16, le=1024)
    """Width and height that each axial slice is resized to. Scores and predicted masks use the input's own grid."""
    intensities: Literal["ct", "percentiles"] = "ct"
    """Intensity normalisation. `ct` clips to -1024 to 600 HU; values that are not HU are first calibrated on air and tissue. `percentiles` normalises each channel of each scan by its percentiles, as MRI needs."""

    ALWAYS_STORED = "size_pixels intensities"


class Label(Recipe):
    name: Name
    """The label's name in the report."""
    values: list[Annotated[int, Field(ge=1, le=255)]] = Field(min_length=1, max_length=255)
    """The mask values that stand for this label. Predicted masks use the first."""

    ALWAYS_STORED = "name values"


class Augmentation(Recipe):
    mirror: bool = False
    """Flip left and right in half of the training samples. Leave it off if labels tell the sides apart."""
    rotation_degrees: float = Field(default=12, ge=0, le=180)
    """Maximum random rotation, in either direction."""
    zoom: float = Field(default=0.2, ge=0, le=0.5)
    """Maximum random scaling, as a fraction. Samples also shift by up to a third of this fraction of their width."""
    intensity: float = Field(default=0.2, ge=0, le=0.5)
    """Maximum random change of contrast and gamma. Changes of brightness and noise scale with it."""

    ALWAYS_STORED = "mirror rotation_degrees zoom intensity"


class Segmenter(ModelSpec):
    name: Name = "db-unet"
    """The model's name in reports and in `ensemble.members`."""
    kind: Literal["unet", "db-unet"] = "db-unet"
    """The architecture: a U-Net whose levels are plain convolutions, or dense blocks (DB-U-Net)."""
    channels: list[Annotated[int, Field(ge=2)]] = Field(
        default=[32, 64, 128, 256, 320], min_length=2, max_length=7
    )
    """Number of channels at each level. Each level has half the resolution of the one before."""
    layers: PositiveInt = 2
    """3×3 convolutions in each block. A dense layer adds half of its level's width."""
    stride: int = Field(default=1, ge=1, le=4)
    """Pixel unshuffle: moves squares this many pixels wide into channels at the input, and back at the output. 2 takes a quarter of the time."""
    refine: bool = False
    """Also score the model with its outline refined by the graph cut, as `NAME+graph-cut`. If it is the final model, it is published with the refinement."""

    ALWAYS_STORED = "kind channels layers stride refine"
    SHAPING = {"kind", "channels", "layers", "stride"}


class Ensemble(Recipe):
    members: list[Name] = Field(min_length=2, max_length=16)
    """Names of the models whose probabilities are averaged."""
    refine: bool = False
    """Refine the ensemble's outline with the graph cut."""

    ALWAYS_STORED = "members refine"


class Segmentation(TaskSpec):
    masks: Literal["files", "graph-cut"] = "files"
    """Where the reference masks come from. The graph cut's have 1 for the right lung and 2 for the left, and scores are then labelled as agreement with it."""
    labels: list[Label] = Field(default=[], max_length=32)
    """The classes to segment. Other mask values are background. Leave it empty for masks of a single structure."""
    preprocessing: Preprocessing = Preprocessing()
    augmentation: Augmentation = Augmentation()
    models: list[Segmenter] = Field(default=[Segmenter()], min_length=1, max_length=16)
    """The models to train, each trained and scored separately."""
    ensemble: Ensemble | None = None
    """The ensemble that becomes the run's final model. If unset, the first of `models` is the final model."""
    lung_baselines: bool = True
    """Also score thresholding and the graph cut as baselines, if there is one label, its masks are of lungs, and `intensities` is `ct`."""

    ALWAYS_STORED = "masks labels preprocessing augmentation models ensemble lung_baselines"
    DEFAULTS = {
        "training": {
            "optimiser": "adamw",
            "learningRates": [2e-3],
            "weightDecay": 0.01,
            "stepsPerEpoch": 250,
            "warmupSteps": 100,
            "patience": 10,
        },
    }

    @property
    def refines_final(self) -> bool:
        return (self.ensemble or self.models[0]).refine

    @property
    def final_name(self) -> str:
        name = super().final_name
        return refined_name(name) if self.refines_final else name

    @property
    def preparation(self) -> tuple[object, ...]:
        """All that shapes a prepared scan."""
        return self.masks, self.labels, self.preprocessing

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.labels] or ["mask"]

    @property
    def baselines(self) -> list[str]:
        is_ct = self.preprocessing.intensities == "ct"
        if not (self.lung_baselines and is_ct) or len(self.labels) > 1:
            return []
        return [name for name in (THRESHOLD, GRAPH_CUT) if name != self.masks]

    @property
    def caveat(self) -> str | None:
        return None if self.masks == "files" else AGREEMENT

    def model(self, name: str) -> Segmenter:
        return next(model for model in self.models if model.name == name)

    @model_validator(mode="after")
    def _names_are_distinct_and_known(self) -> Self:
        check_models(self.models, self.final_members, reserved=(ENSEMBLE, THRESHOLD, GRAPH_CUT))
        designs = {model.model_dump_json(exclude={"name", "refine"}) for model in self.models}
        if len(designs) < len(self.models):
            raise ValueError("a model with refine is also scored without it; drop its twin")
        return self

    @model_validator(mode="after")
    def _labels_are_distinct(self) -> Self:
        values = [value for label in self.labels for value in label.values]
        if len(set(values)) < len(values) or len(set(self.label_names)) < len(self.labels):
            raise ValueError("give each label a name and values of its own")
        return self

    @model_validator(mode="after")
    def _slices_fit_the_strides(self) -> Self:
        side = self.preprocessing.size_pixels
        for model in self.models:
            stride = model.stride * 2 ** (len(model.channels) - 1)
            if side % stride or side == stride:
                raise ValueError(
                    f"preprocessing.sizePixels must be a multiple of {stride} for {model.name}, "
                    f"from {2 * stride} up"
                )
        return self


def refined_name(model: str) -> str:
    return f"{model}+{GRAPH_CUT}"
