"""Starting from an earlier model's weights, fold by fold, without testing on whom it has seen."""

from hilum.datasets.manifest import Fold, Manifest
from hilum.errors import RefusalError, some
from hilum.models.bundle import Bundle
from hilum.models.cards.detection import DetectionCard
from hilum.spec.detection import Detection, Detector
from hilum.steps.stored_models import find_model
from hilum.store import Store

SHAPING_SETTINGS = {"backbone", "pyramid", "head_channels", "bins"}


def start_file(model: str, fold: str) -> str:
    return f"start-{model}-{fold}.safetensors"


def warm_starts(
    spec: Detection, manifest: Manifest, store: Store
) -> dict[tuple[str, str], Bundle[DetectionCard]]:
    """A bundle of one member for each model with `startFrom`, by the model's and fold's names."""
    starts = {}
    for model in spec.models:
        if model.start_from is None:
            continue
        earlier = find_model(model.start_from, store).of(DetectionCard)
        if earlier.card.preprocessing.spacing_mm != spec.preprocessing.spacing_mm:
            spacing_mm = earlier.card.preprocessing.spacing_mm
            raise RefusalError(f"{model.start_from} needs preprocessing.spacingMm: {spacing_mm}.")
        for fold in manifest.folds:
            number = _partner(earlier, model, fold)
            member = earlier.card.members[number]
            if seen := [s for s in fold.test if member.has_seen(s, manifest.cases[s].patient)]:
                raise RefusalError(
                    f"{model.start_from} has seen test patients of {fold.name}, with the scans "
                    f"{some(seen)}. Split as that run did, or train without startFrom."
                )
            card = earlier.card.model_copy(
                update={"members": [member], "score": None, "lung_model": None}
            )
            starts[model.name, fold.name] = Bundle(card, [earlier.weights[number]])
    return starts


def _partner(earlier: Bundle[DetectionCard], model: Detector, fold: Fold) -> int:
    """Of the members with this network, preferably the one of this fold, and then of this name."""
    members, shape = earlier.card.members, model.model_dump(include=SHAPING_SETTINGS)
    alike = [
        n for n, m in enumerate(members) if m.detector.model_dump(include=SHAPING_SETTINGS) == shape
    ]
    if not alike:
        raise RefusalError(
            f"{model.start_from} has no network like {model.name}. "
            "Use its backbone, pyramid, headChannels and bins."
        )
    return max(
        alike, key=lambda n: (members[n].fold == fold.name, members[n].detector.name == model.name)
    )
