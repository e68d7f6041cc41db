"""The classification task. The defaults are the recipe for two 8 GB cards."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hilum.spec.base import Name, Recipe
from hilum.spec.lung_masks import LungMasking
from hilum.spec.models import ENSEMBLE, ModelSpec, check_models
from hilum.spec.task import TaskSpec

AVERAGE = "average"
HUB, RANDOM = "hub", "random"

DiffusionMap = Literal["fa", "md", "ad", "rd"]
Layer = Annotated[str, Field(pattern=r"^[\w.]+$", max_length=100)]


class Preprocessing(LungMasking):
    size_pixels: int = Field(default=224, ge=32, le=1024)
    """Width and height of the square that each slice is resized to fit."""
    window: list[float] | None = Field(default=None, min_length=2, max_length=2)
    """The intensity window: the values that become black and white, as in `[-1350, 150]` for CT in HU. If unset, 8-bit images stay as they are, and any other is normalised by each channel's percentiles. So is an image without negative values, if this is a lung window."""
    slices: Literal["all", "lesion"] = "all"
    """Which slices of a volume are used: all with content, or those that its lesion mask touches. With `lesion`, prediction needs masks too."""
    most_slices: int = Field(default=32, ge=1, le=1000)
    """Maximum number of slices taken from one volume, evenly spaced. Slices that are separate files are all used."""
    diffusion_maps: list[DiffusionMap] = Field(
        default=["fa", "md", "ad", "rd"], min_length=1, max_length=4
    )
    """The diffusion tensor (DTI) maps that become the input channels: fractional anisotropy, and mean, axial and radial diffusivity."""
    body_mask: bool = False
    """For CT: hide the air, the table and any marks around the body, which can give the class away. It has no effect with a `lungMask`."""

    ALWAYS_STORED = "size_pixels window slices most_slices diffusion_maps"

    @model_validator(mode="after")
    def _window_rises(self) -> Self:
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window must be the lower value and then the higher one")
        return self


class Augmentation(Recipe):
    mirror: bool = True
    """Flip left and right in half of the training samples, and average both flips in prediction (test-time augmentation)."""
    rotation_degrees: float = Field(default=15, ge=0, le=180)
    """Maximum random rotation, in either direction."""
    zoom: float = Field(default=0.2, ge=0, le=0.5)
    """Maximum random scaling, as a fraction. Samples also shift by up to half of this fraction of their width."""
    intensity: float = Field(default=0.15, ge=0, le=0.5)
    """Maximum random change of contrast and gamma. Brightness changes by up to half of this."""

    ALWAYS_STORED = "mirror rotation_degrees zoom intensity"


class Classifier(ModelSpec):
    backbone: str = Field(pattern=r"^(timm/)?\w+(\.[-\w]+)?$", max_length=100)
    """Any timm model that gives feature maps, as in `resnet18` or `resnet18.a1_in1k`."""
    weights: str = Field(default=HUB, pattern=r"^(hub|random|.+\.safetensors)$", max_length=1000)
    """The pretrained weights. `hub` downloads timm's from Hugging Face, and `random` trains from scratch. Offline, give the path or `s3://` URI of the hub's `model.safetensors`."""
    fine_tune: bool = True
    """Train the network on your data. If false, it stays frozen: only a head is fitted on its layers, whose features are computed once for all folds."""
    frozen_layers: int = Field(default=0, ge=0)
    """How many of the first layers keep their pretrained weights, which saves time."""
    rate_factor: float = Field(default=1, gt=0)
    """Multiplies `training.learningRates` for this model."""

    ALWAYS_STORED = "backbone weights frozen_layers rate_factor"
    SHAPING = {"backbone"}

    @model_validator(mode="after")
    def _warm_start_is_trained(self) -> Self:
        if self.start_from and not self.fine_tune:
            raise ValueError("startFrom needs fineTune, as a frozen network learns nothing")
        return self

    @property
    def is_trained(self) -> bool:
        return self.fine_tune

    @property
    def weights_file(self) -> str | None:
        return None if self.weights in (HUB, RANDOM) or self.start_from else self.weights


class Fusion(Recipe):
    members: list[Name] = Field(default=[], max_length=16)
    """Names of the models whose layers are fused. Empty fuses all."""
    samples: int = Field(default=20_000, ge=10, le=100_000)
    """Maximum number of training slices that the ensemble's head is fitted on, beside some validation slices. A quarter as many fit the probe that scores each layer."""

    ALWAYS_STORED = "members samples"


class Classification(TaskSpec):
    preprocessing: Preprocessing = Preprocessing()
    augmentation: Augmentation = Augmentation()
    models: list[Classifier] = Field(
        default=[
            Classifier(name="vgg", backbone="vgg16.tv_in1k", rate_factor=0.25),
            Classifier(name="resnet", backbone="resnet50.a1_in1k"),
            Classifier(name="densenet", backbone="densenet121.ra_in1k"),
        ],
        min_length=1,
        max_length=16,
    )
    """The models to train, each trained and scored separately. The default is VGG-16, ResNet-50 and DenseNet-121."""
    ensemble: Fusion = Fusion()
    """The run's final model."""
    review: bool = False
    """Pause once the heat maps are drawn, until `layers` names a layer for each ensemble member."""
    layers: dict[str, Layer] = Field(default={}, max_length=1000)
    """The layer to fuse from each model, keyed by `MODEL` or `MODEL@FOLD`. For models not listed, Hilum chooses it automatically. Changing this at any time rebuilds only the ensemble."""

    ALWAYS_STORED = "preprocessing augmentation models ensemble review layers"
    MUTABLE = frozenset({"layers"})
    DEFAULTS = {
        "split": {"validationShare": 0.2},
        "training": {
            "optimiser": "adamw",
            "learningRates": [4e-4],
            "weightDecay": 0.05,
            "stepsPerEpoch": 250,
            "warmupSteps": 100,
            "patience": 10,
        },
    }

    @property
    def final_members(self) -> list[str]:
        return self.ensemble.members or [model.name for model in self.models]

    def model(self, name: str) -> Classifier:
        return next(model for model in self.models if model.name == name)

    @model_validator(mode="after")
    def _names_are_distinct_and_known(self) -> Self:
        check_models(self.models, self.final_members, reserved=(ENSEMBLE, AVERAGE))
        return self
