"""The preprocess step for an existing model. It shares cached scans with runs that train alike."""

from hilum.models.cards.segmentation import SegmentationCard
from hilum.steps.applying import Applying
from hilum.steps.context import Context
from hilum.steps.segmentation.collect import prepare_inputs
from hilum.steps.tasks import task_function


def preprocess(context: Context) -> None:
    applying = Applying.of(context)
    if isinstance(applying.card, SegmentationCard):
        prepare_inputs(applying, applying.card)
    else:
        task_function(applying.card.task, "preprocess", "preprocess")(applying)
