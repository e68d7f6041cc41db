"""The detection task. The defaults are the small, fast network."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)
from pydantic.alias_generators import to_camel

from hilum.plugins import BACKBONES
from hilum.spec.base import Name, Recipe
from hilum.spec.lung_masks import THRESHOLD, LungMasking
from hilum.spec.models import ModelSpec, check_models
from hilum.spec.task import TaskSpec

NO_MASK = "none"
SCANS_AHEAD = 4  # training scans that are fetched before their turn


class Preprocessing(LungMasking):
    spacing_mm: list[Annotated[float, Field(ge=0.4, le=5)]] = Field(
        default=[0.8, 0.8, 1.25], min_length=3, max_length=3
    )
    """Voxel size along x, y and z that scans are resampled to."""
    lung_mask: str = Field(default=THRESHOLD, min_length=1, max_length=1000)
    """The lung mask that limits where nodules are searched for: `threshold`, `graph-cut`, or a segmentation model, given as a complete run's name or a model's URI. `none` searches the whole scan."""

    ALWAYS_STORED = "spacing_mm"

    @property
    def mask_model(self) -> str | None:
        return None if self.lung_mask == NO_MASK else super().mask_model


class Backbone(Recipe):
    kind: Name = "densenet"
    """`densenet` for dense blocks, `resnet` for residual blocks of the same depth, or the name of a backbone plug-in."""
    version: PositiveInt = 1
    """The `VERSION` of that plug-in. If the installed version differs, the run is refused, so that cached results and weights of another architecture are never reused."""
    layers: list[PositiveInt] = Field(default=[1, 4, 4], min_length=2, max_length=4)
    """3×3×3 convolutions in each stage. The stages have strides 2, 4, 8 and 16."""
    channels: PositiveInt = 32
    """Number of channels at the start of the first stage. Each later stage doubles it."""
    growth: PositiveInt = 32
    """Channels that each dense layer adds."""

    ALWAYS_STORED = "kind layers channels growth"


class Anchors(Recipe):
    kind: Literal["kmeans", "fixed"] = "kmeans"
    """How anchor sizes are chosen: by k-means clustering of the fold's training nodules, or fixed by `diametersMm`."""
    count: int = Field(default=3, ge=1, le=12)
    """Number of anchor sizes that `kmeans` finds."""
    diameters_mm: list[Annotated[float, Field(gt=0)]] = Field(default=[8, 16, 32], min_length=1)
    """The sizes of `fixed` anchors."""

    ALWAYS_STORED = "kind count diameters_mm"


class Views(Recipe):
    pixels: int = Field(default=21, ge=9, le=65)
    """Width and height of each of the nine planes through a candidate. An odd number centres them exactly."""
    widths: list[PositiveInt] = Field(default=[], max_length=6)
    """Channels of each convolution, or hidden units of each restricted Boltzmann machine (RBM). Empty means 16, 32, 48 for the CNN, and 512, 256 for the deep belief network."""
    pretraining_epochs: int = Field(default=5, ge=0)
    """Epochs of pretraining for each RBM, on 18,000 planes, before the whole network is fine-tuned."""

    ALWAYS_STORED = "pixels widths pretraining_epochs"


class Detector(ModelSpec):
    name: Name = "rfcn"
    """The model's name in reports and in `ensemble.members`."""
    kind: Literal["rfcn", "faster-rcnn", "multi-view-cnn", "multi-view-dbn"] = "rfcn"
    """The architecture: a two-stage 3D detector, or a multi-view reducer, which scores the marks of the detector named in `candidatesFrom` again."""
    rate_factor: float = Field(default=1, gt=0)
    """Multiplies `training.learningRates` for this model."""
    steps_factor: float = Field(default=1, gt=0)
    """Multiplies `training.stepsPerEpoch` for this model."""
    backbone: Backbone = Backbone()
    pyramid: bool = True
    """Use a feature pyramid network (FPN) over the backbone's stages. Without it, the heads see only the last stage."""
    head_channels: PositiveInt = 64
    """Number of channels in the feature pyramid and in both heads."""
    anchors: Anchors = Anchors()
    loss: Literal["focal", "cross-entropy"] = "focal"
    """Classification loss of both stages."""
    bins: int = Field(default=3, ge=2, le=5)
    """Number of pooling bins along each side of a proposed region."""
    candidates_from: Name | None = None
    """For a reducer: the two-stage model of this run whose marks are classified."""
    views: Views = Views()
    """Settings of a reducer. It takes no `backbone`, `pyramid`, `headChannels`, `anchors`, `loss` or `bins`."""

    ALWAYS_STORED = (
        "kind rate_factor backbone pyramid head_channels anchors loss bins candidates_from views"
    )

    SHAPING = {"kind", "backbone", "pyramid", "head_channels", "bins", "views"}

    @property
    def relies_on(self) -> str | None:
        return self.candidates_from

    def scale_epoch(self, steps: int) -> int:
        return math.ceil(steps * self.steps_factor)

    @property
    def _is_reducer(self) -> bool:
        return self.kind.startswith("multi-view")

    @property
    def _unused(self) -> tuple[str, ...]:
        two_stage = ("backbone", "pyramid", "head_channels", "anchors", "loss", "bins")
        return two_stage if self._is_reducer else ("views",)

    def _unstored(self) -> set[str]:
        # Stored, unused settings would be refused below as soon as one of their defaults changed.
        return super()._unstored().union(self._unused)

    @model_validator(mode="after")
    def _settings_suit_the_kind(self) -> Self:
        if self._is_reducer != (self.candidates_from is not None):
            raise ValueError("the multi-view kinds need candidatesFrom, and the others take none")
        for name in self._unused:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{to_camel(name)} has no effect on {self.kind}; remove it")
        return self


class Sampling(Recipe):
    patch_voxels: list[Annotated[int, Field(ge=16, le=512)]] = Field(
        default=[96, 96, 80], min_length=3, max_length=3
    )
    """Size of a training patch along x, y and z: multiples of the last stage's stride."""
    nodule_share: float = Field(default=0.5, gt=0, le=1)
    """Fraction of training patches that are cropped around a nodule."""
    hard_negative_share: float = Field(default=0.5, ge=0, le=1)
    """Fraction of the other patches that are cropped around a hard negative: a false positive found by mining."""
    pasted_nodules: int = Field(default=0, ge=0, le=8)
    """Copy-paste augmentation: the maximum number of training nodules pasted into a patch. It helps where nodules are few."""
    mass_share: float = Field(default=0.12, ge=0, lt=1)
    """Fraction of training samples that show a generated mass or cavitary nodule, which few training sets have. The model then also searches each scan at a coarser scale, for masses of up to 100 mm. 0 turns both off."""
    mined_scans: int = Field(default=100, ge=0)
    """Hard-negative mining: the number of training scans searched for false positives after each epoch. Those never searched come first."""
    scans_at_once: int = Field(default=64, ge=2)
    """Size of the shuffle buffer: the number of training scans that patches are drawn from at a time. Only these need scratch space."""

    ALWAYS_STORED = (
        "patch_voxels nodule_share hard_negative_share pasted_nodules mined_scans scans_at_once"
    )


class Ensemble(Recipe):
    members: list[Name] = Field(min_length=2, max_length=16)
    """Names of the models whose marks are merged."""

    ALWAYS_STORED = "members"


class Detection(TaskSpec):
    preprocessing: Preprocessing = Preprocessing()
    sampling: Sampling = Sampling()
    models: list[Detector] = Field(default=[Detector()], min_length=1, max_length=16)
    """The models to train, each trained and scored separately."""
    ensemble: Ensemble | None = None
    """The ensemble that becomes the run's final model. If unset, the first of `models` is the final model."""
    false_positives_per_scan: float = Field(default=1, ge=1 / 64, le=16)
    """The model's threshold is chosen on the validation scans, for this many false findings per scan. With too few scans to show so low a rate, it is chosen for one in all of them."""

    ALWAYS_STORED = "preprocessing sampling models ensemble"

    @property
    def plugins(self) -> list[tuple[str, str]]:
        return [(BACKBONES, model.backbone.kind) for model in self.models]

    def model(self, name: str) -> Detector:
        return next(model for model in self.models if model.name == name)

    @model_validator(mode="after")
    def _candidates_have_a_generator(self) -> Self:
        generators = [model.name for model in self.models if not model.candidates_from]
        for model in self.models:
            if model.candidates_from and model.candidates_from not in generators:
                raise ValueError(
                    f"{model.name}'s candidatesFrom must name an rfcn or faster-rcnn among models"
                )
        return self

    @model_validator(mode="after")
    def _names_are_distinct_and_known(self) -> Self:
        check_models(self.models, self.final_members)
        return self

    @model_validator(mode="after")
    def _patches_fit_the_strides(self) -> Self:
        stride = 2 ** max(len(m.backbone.layers) for m in self.models if not m.candidates_from)
        if any(side % stride or side == stride for side in self.sampling.patch_voxels):
            raise ValueError(
                f"sampling.patchVoxels must be multiples of {stride}, from {2 * stride} up"
            )
        return self
