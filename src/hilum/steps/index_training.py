"""The index of a run that trains."""

from functools import partial

from hilum.datasets.manifest import Manifest
from hilum.errors import RefusalError
from hilum.pipeline.step import Step
from hilum.plugins import find_plugin
from hilum.spec.run import TrainingRun
from hilum.spec.task import TaskSpec
from hilum.steps.run_index import Index
from hilum.store import Store, open_parent
from hilum.task import find_task
from hilum.worker.lung_model import save_lung_model
from hilum.worker.warm_start import save_warm_starts


def index_training(run: TrainingRun, step: Step, store: Store) -> Index:
    spec, settings, task = run.spec, run.spec.settings, find_task(run.spec.task)
    for group, name in settings.plugins:  # now, and not after an hour of preprocessing
        find_plugin(group, name)
    index = Index.from_sources(spec, store, partial(task.data.list_for_training, settings))
    manifest = index.manifest
    if spec.data.more_sources:
        manifest.notes += task.data.reconcile_sources(manifest.cases)
        index.summary.scans = len(manifest.cases)

    with index.capture_refusal():
        index.split(spec, task.data.split_check(task.plan.label_names(settings, manifest)))
        starts = _fingerprint_pretrained_weights(settings, manifest)
        starts |= save_warm_starts(task, settings, manifest, store, index.models)
        outline = index.outline(starts)
        if settings.lung_model:
            lungs = save_lung_model(settings.lung_model, manifest, store, index.models)
            outline = outline._replace(lung_model=lungs)
        index.set_steps(task.plan.steps(run, step, outline), run.metadata.name)
    return index


def _fingerprint_pretrained_weights(
    settings: TaskSpec, manifest: Manifest
) -> dict[tuple[str, str], str]:
    """Return the fingerprint of each model's weights file, by model and fold."""
    files = {m.name: _fingerprint(m.weights_file) for m in settings.models if m.weights_file}
    return {(model, fold.name): files[model] for model in files for fold in manifest.folds}


def _fingerprint(uri: str) -> str:
    store, key = open_parent(uri)
    try:
        return store.fingerprint(store.entry(key))
    except FileNotFoundError:
        raise RefusalError(f"There are no weights at {uri}. Put them there, or use hub.") from None
