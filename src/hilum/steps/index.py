"""The index step: list the sources, split the patients, and fix the rest of the plan."""

from hilum.pipeline.step import Step
from hilum.spec.run import TrainingRun
from hilum.steps.index_prediction import index_prediction
from hilum.steps.index_promotion import index_promotion
from hilum.steps.index_training import index_training
from hilum.steps.run_index import Index
from hilum.store import Store
from hilum.worker.context import Context


def index(context: Context) -> None:
    build_index(context.folder.run(), context.step, context.store, fetch=True).publish(context)


def build_index(run: TrainingRun, step: Step, store: Store, *, fetch: bool = False) -> Index:
    """Build a run's index. Without `fetch` nothing is written, so `hilum plan` can do it too."""
    if run.spec.prediction:
        return index_prediction(run, step, store, fetch=fetch)
    if run.spec.promotion:
        return index_promotion(run, step, store)
    return index_training(run, step, store)
