"""The index step of a segmentation run."""

from functools import partial

from hilum.datasets.masked_images import index_pairs
from hilum.pipeline.segmentation import segmentation_steps
from hilum.pipeline.step import Step
from hilum.spec.run import TrainingRun
from hilum.spec.segmentation import Segmentation
from hilum.steps.context import Context
from hilum.steps.index import Index
from hilum.steps.segmentation.shared import lack_of_images
from hilum.store import Store


def index(context: Context) -> None:
    look_at_source(context.folder.run(), context.step, context.store).publish(context)


def look_at_source(run: TrainingRun, step: Step, store: Store) -> Index:
    with_masks = run.spec.block(Segmentation).masks == "files"
    found = Index.of_source(run.spec, store, partial(index_pairs, with_masks=with_masks))
    with found.keeping_refusal():
        found.split(run.spec, lack_of_images)
        found.summary.steps = segmentation_steps(run.spec, step, *found.outline({}))
    return found
