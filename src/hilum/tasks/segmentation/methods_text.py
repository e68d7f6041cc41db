"""A segmentation run's own sentences of the methods paragraph."""

from collections.abc import Collection, Iterator

from hilum.evaluation.methods import LUNG_MASKS, describe_augmentation
from hilum.scoring.wording import join_words
from hilum.spec.segmentation import Segmentation

KINDS = {"unet": "a 2D U-Net", "db-unet": "a 2D U-Net of dense blocks"}
INTENSITIES = {
    "ct": "clipped to -1024 to 600 HU, which were estimated for images in other units",
    "percentiles": "normalised by each scan's percentiles",
}


def describe_unets(settings: Segmentation) -> Iterator[str]:
    side, intensities = settings.preprocessing.size_pixels, settings.preprocessing.intensities
    yield f"Slices were resized to {side} × {side} pixels and {INTENSITIES[intensities]}."
    for model in settings.models:
        levels = join_words([str(channels) for channels in model.channels])
        yield f"“{model.name}” was {KINDS[model.kind]} with levels of {levels} channels."
    yield "The loss was the sum of cross-entropy and Dice loss."
    yield from describe_augmentation(settings.augmentation)


def describe_final_unet(settings: Segmentation, methods: Collection[str]) -> Iterator[str]:
    names = join_words([f"“{name}”" for name in settings.final_members])
    made = f"averaged the probabilities of {names}" if settings.ensemble else f"was {names}"
    refined = ", with its outline refined by a graph cut" * settings.refines_final
    yield f"The final model {made}{refined}."
    if baselines := [words for name, words in LUNG_MASKS.items() if name in methods]:
        yield f"It was compared with lung masks from {join_words(baselines)}."


def describe_dice(labels: int) -> str:
    over = (
        "over the labels that either mask had and then over scans" if labels > 1 else "over scans"
    )
    return (
        f"The primary measure was the Dice coefficient on each scan's own grid, averaged {over}. "
        "It was 1 where both masks were empty."
    )
