"""A classification run's own sentences of the methods paragraph."""

from collections.abc import Iterator, Sequence

from hilum.evaluation.methods import describe_augmentation, describe_lung_mask
from hilum.scoring.wording import join_words
from hilum.spec.classification import RANDOM, Classification, Classifier
from hilum.tasks.classification.card import FoldFusion

MEASURES = {
    "lesion masks": "by the share of their heat maps that lay on the validation lesions",
    "validation probe": "by the validation score of a head on each layer alone",
}


def describe_classifiers(settings: Classification, *, has_volumes: bool) -> Iterator[str]:
    preprocessing = settings.preprocessing
    if has_volumes:
        lesion = " that showed the lesion" * (preprocessing.slices == "lesion")
        yield f"Up to {preprocessing.most_slices} slices{lesion} were taken from each volume."
    hidden = ", and masked to the body" * preprocessing.body_mask
    if preprocessing.lung_mask:
        hidden = f", and blanked outside {describe_lung_mask(preprocessing)} if it was plausible"
    side = preprocessing.size_pixels
    yield f"Slices were fitted into {side} × {side} pixels{hidden}."
    yield from map(_describe_classifier, settings.models)
    if any(model.fine_tune for model in settings.models):
        yield "The loss was cross-entropy with label smoothing, on batches balanced by class."
        yield from describe_augmentation(settings.augmentation)


def describe_fusion(settings: Classification, fusions: Sequence[FoldFusion]) -> Iterator[str]:
    names = join_words([f"“{name}”" for name in settings.final_members])
    mirror = ", averaged over each slice and its mirror image" * settings.augmentation.mirror
    yield (
        f"The final model was a kernel ridge regression on the pooled features of one layer "
        f"{'each ' * (len(settings.final_members) > 1)}of {names}{mirror}. It was fitted on the "
        "training and validation patients."
    )
    choices = (choice for fusion in fusions for choice in fusion.layers)
    ways = {"by a person" if c.chosen_by == "person" else MEASURES[c.measure] for c in choices}
    yield f"Layers were chosen {' or '.join(sorted(ways))}."


def describe_accuracy(*, by_scan: bool) -> Iterator[str]:
    unit = "scans, whose slices were pooled by learned attention" if by_scan else "slices"
    yield (
        f"The primary measure was the accuracy over {unit}. Any input that the model left without "
        "a label counted as misclassified."
    )


def _describe_classifier(model: Classifier) -> str:
    weights = "random" if model.weights == RANDOM else "pretrained"
    start = "" if model.start_from else f" with {weights} weights"
    use = "" if model.fine_tune else ", kept frozen"
    if model.fine_tune and model.frozen_layers:
        use = (
            f", with its first {model.frozen_layers} layer{'s' * (model.frozen_layers > 1)} frozen"
        )
    return f"“{model.name}” was timm's {model.backbone.removeprefix('timm/')}{start}{use}."
