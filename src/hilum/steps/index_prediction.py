"""The index of a run that applies an existing model and trains nothing."""

from functools import partial

from hilum.datasets.listing import Listing, SourceMetadata
from hilum.datasets.manifest import Case, Fold
from hilum.errors import RefusalError, list_few, pluralise
from hilum.inference.writing import OutputWriter
from hilum.models.card import Card, make_seen_check
from hilum.models.parts import WHOLE
from hilum.pipeline.common_steps import plan_preprocess
from hilum.pipeline.prediction import plan_prediction_run
from hilum.pipeline.step import Step, digest
from hilum.runs.stored_models import find_model
from hilum.spec.data import Source
from hilum.spec.prediction import DICOM_WRITER, PredictionSpec
from hilum.spec.run import TrainingRun
from hilum.steps.index_server import index_server
from hilum.steps.run_index import Index
from hilum.store import Store
from hilum.task import find_task, task_card
from hilum.worker.applied_model import save_applied_model
from hilum.worker.dicom_destination import open_dicom_destination
from hilum.worker.refusals import describe_refusals

IGNORE_LABELS = "To predict without labels, set prediction.evaluate: false."


def index_prediction(run: TrainingRun, step: Step, store: Store, *, fetch: bool) -> Index:
    spec, settings = run.spec, run.spec.block(PredictionSpec)
    try:
        bundle = find_model(settings.model, store)
        card = task_card(bundle)
    except RefusalError as refusal:
        raise RefusalError(f"prediction.model is {settings.model}. {refusal}") from None
    threshold = card.choose_threshold(settings.threshold, settings.false_positives_per_scan)
    task = find_task(card.task)
    model_digest = bundle.digest()
    writer = OutputWriter(card, model_digest, settings.stored_writers, threshold)
    if settings.writes_dicom:  # refuse now what the last step would
        OutputWriter(card, model_digest, [DICOM_WRITER], threshold)
        open_dicom_destination("results", store)

    labelled_sources: set[str] = set()
    list_sources = partial(
        Index.from_sources, spec, store, partial(_list_source, card, settings, labelled_sources)
    )
    index = (
        index_server(spec.data, store, list_sources, fetch=fetch)
        if spec.data.query
        else list_sources()
    )
    if not index.manifest.cases and spec.data.query:
        return index
    manifest, cases = index.manifest, list(index.manifest.cases.values())
    with index.capture_refusal():
        if not spec.data.allow_refused and (refusals := describe_refusals(cases)):
            raise RefusalError(f"{refusals} {IGNORE_LABELS}" if labelled_sources else refusals)
        labelled = {
            case.id: case for case in cases if manifest.get_source_uri(case) in labelled_sources
        }
        manifest.notes += task.data.reconcile_sources(labelled)
        scored, scoring = _choose_scored(card, settings, list(labelled.values()), cases)
        if settings.evaluate and not scored:
            raise RefusalError(f"{scoring} Add labelled patients, or unset prediction.evaluate.")
        manifest.notes.append(scoring)
        if scored:
            manifest.folds = [Fold(name=WHOLE, training=[], validation=[], test=scored)]

        writer.outputs.name_cases(manifest)  # names may clash, which is best known now
        preparation = task.data.prediction_preparer(card).settings
        preprocess = plan_preprocess(preparation, step, index.outline({}).data_digest)
        places = [(manifest.get_source_uri(case), case.files, case.patient) for case in cases]
        outputs = digest(places, *writer.options)
        model = save_applied_model(bundle, index.models)
        steps = plan_prediction_run(
            spec,
            model,
            step,
            preprocess,
            outputs,
            scoring,
            explain=writer.needs_explanation,
            measures=writer.outputs.MEASURES,
            threshold=threshold,
        )
        index.set_steps(steps, run.metadata.name)
    return index


def _list_source(
    card: Card,
    settings: PredictionSpec,
    labelled_sources: set[str],
    source: Store,
    spec: Source,
    known: SourceMetadata,
) -> Listing:
    """List a source. One with labels is held to the rules of training, as it will be scored."""
    data = find_task(card.task).data
    if settings.evaluate is False or not data.has_labels(card, source, spec):
        return data.list_for_prediction(source, spec, known, labelled=False)
    labelled_sources.add(source.uri)
    try:
        return data.list_for_prediction(source, spec, known, labelled=True)
    except RefusalError as refusal:
        raise RefusalError(f"{refusal} {IGNORE_LABELS}") from None


def _choose_scored(
    card: Card, settings: PredictionSpec, labelled: list[Case], cases: list[Case]
) -> tuple[list[str], str]:
    """Return the scans to score, and a sentence on which those are."""
    if settings.evaluate is False:
        return [], "There is no score, as none is asked for."
    if not labelled:
        return [], "There is no score, as the source has no labels."
    if unknown := sorted({case.label for case in labelled if case.label} - {*card.label_names}):
        raise RefusalError(
            f"The source has the classes {list_few(unknown)}, and the model knows only "
            f"{list_few(card.label_names, 10)}. Name them as the model does. {IGNORE_LABELS}"
        )
    seen = {case.patient for case in filter(make_seen_check(card.members), cases)}
    unseen = [case for case in labelled if case.patient not in seen]
    if not unseen:
        return [], "There is no score, as the model has seen every labelled patient."
    if lacking := find_task(card.task).data.split_check(card.label_names)(unseen):
        return [], f"There is no score, as the patients that are new to it have no {lacking}."
    scoring = f"The model is scored on {pluralise(len(unseen), 'labelled scan')}."
    if len(unseen) < len(labelled):
        scoring += f" It has seen the patients of {len(labelled) - len(unseen)} more."
    return [case.id for case in unseen], scoring
