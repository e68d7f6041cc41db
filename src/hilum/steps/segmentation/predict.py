"""Applying a segmentation model to images outside any run."""

from hilum.models.bundle import Bundle, Card
from hilum.models.cards.segmentation import SegmentationCard
from hilum.models.segmentation import masker_of
from hilum.steps.predict import Predicted, Request
from hilum.steps.segmentation.mask_files import write_masks
from hilum.steps.segmentation.shades import shades_of
from hilum.training.devices import require_device


def predict(model: Bundle[Card], request: Request) -> Predicted:
    bundle = model.of(SegmentationCard)
    card, masker = bundle.card, masker_of(bundle, require_device(request.device))
    shades, is_ct = shades_of(card), card.preprocessing.intensities == "ct"
    return write_masks(request, masker, shades, card.has_seen, is_ct=is_ct)
