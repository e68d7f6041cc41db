"""The index of a run with `promotion`: that of its training, and then the comparison's steps."""

from hilum.errors import RefusalError, pluralise
from hilum.models.unseen import select_unseen
from hilum.pipeline.common_steps import plan_preprocess
from hilum.pipeline.promotion import plan_comparison, plan_promote
from hilum.pipeline.step import Step, digest
from hilum.runs.registry import ModelRegistry, ModelVersion
from hilum.runs.stored_models import StoredModel
from hilum.spec.run import RunSpec, TrainingRun
from hilum.steps.index_training import index_training
from hilum.steps.run_index import Index
from hilum.store import Store
from hilum.task import find_task, task_card
from hilum.worker.applied_model import save_applied_model


def index_promotion(run: TrainingRun, step: Step, store: Store) -> Index:
    assert run.spec.promotion
    name = run.spec.promotion.name
    if (current := ModelRegistry(store).current(name)) is None:
        run = run.model_copy(update={"spec": run.spec.without_warm_start()})
    elif current.task != run.spec.task:
        raise RefusalError(f"{name} names a model for {current.task}. Change promotion.name.")
    index = index_training(run, step, store)
    if index.summary.refusal:
        return index

    with index.capture_refusal():
        comparison = []
        if index.manifest.partial:
            index.manifest.notes.append(f"A partial run does not move the name {name}.")
        elif current:
            comparison = _plan_comparison(run.spec, step, index, current, store)
        else:
            index.manifest.notes.append(f"The name {name} has no model yet to compare with.")
        evaluate = next(step for step in index.summary.steps if step.name == "evaluate")
        promote = plan_promote(step, evaluate, comparison, current.number if current else 0)
        index.summary.steps += [*comparison, promote]
        index.summary.starts_afresh = current is None
    return index


def _plan_comparison(
    spec: RunSpec, step: Step, index: Index, current: ModelVersion, store: Store
) -> list[Step]:
    """Return the steps that apply the current model to the test patients it has not seen."""
    bundle, task = StoredModel.from_version(current, store).load(), find_task(spec.task)
    card, own_labels = task_card(bundle), task.plan.label_names(spec.settings, index.manifest)
    if card.label_names != own_labels:
        raise RefusalError(
            f"The model of {current.name} tells apart {', '.join(card.label_names)}, and this "
            f"run's would tell apart {', '.join(own_labels)}, so they cannot be compared. "
            "Change promotion.name."
        )
    unseen = select_unseen(index.manifest, card)
    patients = len({case.patient for case in unseen.cases.values()})
    index.manifest.notes.append(
        f"{pluralise(patients, 'test patient')} can serve to compare the model with that of "
        f"{current.name}."
    )
    if not patients:
        return []

    data, own = index.outline({}).data_digest, index.summary.steps[0]
    settings = task.data.prediction_preparer(card).settings
    is_prepared = (
        task.data.SHARES_PREPARED_SCANS or plan_preprocess(settings, step, data).key == own.key
    )
    preprocess = own if is_prepared else plan_preprocess(settings, step, digest(data, unseen.folds))
    model = save_applied_model(bundle, index.models)
    return plan_comparison(model, step, preprocess, is_prepared, unseen.folds)
