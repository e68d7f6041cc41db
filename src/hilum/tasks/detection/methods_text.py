"""A detection run's own sentences of the methods paragraph."""

from collections.abc import Iterator, Sequence

import numpy as np

from hilum.datasets.manifest import Case
from hilum.errors import pluralise
from hilum.evaluation.methods import describe_lung_mask
from hilum.scoring.matching import MOST_MARKS_PER_SCAN
from hilum.scoring.wording import format_range, join_words
from hilum.spec.detection import NO_MASK, Detection, Detector, Sampling
from hilum.tasks.detection.card import OperatingPoint
from hilum.tasks.detection.masses import compute_shrink_factor
from hilum.training.history import SweepEntry

KINDS = {
    "rfcn": "a 3D region-based fully convolutional network (R-FCN)",
    "faster-rcnn": "a 3D Faster R-CNN",
    "multi-view-cnn": "a 2D convolutional network",
    "multi-view-dbn": "a deep belief network",
}
BACKBONES = {"densenet": "DenseNet", "resnet": "ResNet"}


def describe_detectors(settings: Detection, trainings: Sequence[SweepEntry]) -> Iterator[str]:
    preprocessing, sampling = settings.preprocessing, settings.sampling
    spacing = " × ".join(f"{side:g}" for side in preprocessing.spacing_mm)
    if preprocessing.lung_mask == NO_MASK:
        yield f"Scans were resampled to {spacing} mm and searched whole."
    else:
        mask = describe_lung_mask(preprocessing)
        yield (
            f"Scans were resampled to {spacing} mm and searched within {mask}, or whole where "
            "that mask was implausible."
        )
    yield from map(_describe_detector, settings.models)
    patch = " × ".join(map(str, sampling.patch_voxels))
    yield (
        f"Detectors were trained on patches of {patch} voxels, with random mirroring, rotation, "
        "scaling and intensity changes."
    )
    if sampling.pasted_nodules:
        yield "Copies of training nodules were pasted into other training patches."
    if sampling.mass_share:
        has_search = compute_shrink_factor(np.array(preprocessing.spacing_mm)) > 1
        search = ", and each scan was also searched for masses at a coarser scale" * has_search
        yield f"Generated lesions were added to training samples{search}."
    detectors = (t for t in trainings if t.chosen and not settings.model(t.model).candidates_from)
    if _mines(sampling) and any(len(t.history.validation_scores) > 1 for t in detectors):
        yield "Hard negatives were mined from the training scans between epochs."


def describe_fusion(settings: Detection, point: OperatingPoint | None) -> Iterator[str]:
    yield "Detectors also searched each test scan's mirror image."
    names = join_words([f"“{name}”" for name in settings.final_members])
    if settings.ensemble:
        yield (
            f"The final model fused the marks of {names} by a logistic regression that was fitted "
            "on the validation scans."
        )
    else:
        yield f"The final model was {names}, calibrated by Platt scaling on the validation scans."
    if point:
        thresholds = format_range(point.fold_thresholds.values(), ".3g")
        yield f"Its probability threshold ({thresholds}) was chosen on the same scans."


def describe_froc(cases: Sequence[Case]) -> Iterator[str]:
    ignored = ", and marks on excluded findings were ignored" * any(c.excluded for c in cases)
    nodules = pluralise(sum(len(case.nodules) for case in cases), "reference nodule")
    yield (
        f"The {MOST_MARKS_PER_SCAN} best marks of each scan were scored against {nodules} by "
        f"LUNA16's rules: a mark within a nodule's radius was a hit{ignored}."
    )
    yield (
        "The primary measure was the competition performance metric (CPM), the mean sensitivity "
        "at 1/8, 1/4, 1/2, 1, 2, 4 and 8 false positives per scan."
    )


def _describe_detector(model: Detector) -> str:
    start = f"“{model.name}” was {KINDS[model.kind]}"
    if model.candidates_from:
        return f"{start} that rescored the marks of “{model.candidates_from}” from nine planes."
    backbone = BACKBONES.get(model.backbone.kind, model.backbone.kind)
    anchors = "fixed anchor sizes" if model.anchors.kind == "fixed" else "anchor sizes from k-means"
    parts = [f"a {backbone} backbone", *["a feature pyramid"] * model.pyramid]
    parts += [anchors] * (not model.start_from)  # a warm start keeps the earlier model's
    return f"{start} with {join_words([*parts, f'{model.loss} loss'])}."


def _mines(sampling: Sampling) -> bool:
    return bool(sampling.mined_scans and sampling.hard_negative_share and sampling.nodule_share < 1)
