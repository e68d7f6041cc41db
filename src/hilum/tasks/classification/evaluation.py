"""Scoring classifiers by slice, by scan and by patient."""

from collections.abc import Mapping, Sequence

import numpy as np

from hilum.datasets.manifest import Case, PredictionRecord
from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Floats
from hilum.imaging.io.image_names import is_image
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.models.card import Card
from hilum.models.parts import join_models
from hilum.scoring.bootstrap import Interval
from hilum.scoring.classes import ClassPredictions, score_classes
from hilum.scoring.comparison import ScoredScan
from hilum.spec.classification import AVERAGE
from hilum.spec.models import ENSEMBLE
from hilum.task import Evaluation
from hilum.tasks.classification.card import ClassificationCard, FoldFusion
from hilum.tasks.classification.plan import explain_name, fuse_name
from hilum.tasks.classification.pooling import SliceResults, are_familiar
from hilum.tasks.classification.prediction import load_slice_results
from hilum.tasks.classification.slice_index import PROBABILITIES_FILE, SliceRef, slice_path
from hilum.worker.context import Context

Results = Mapping[str, SliceResults]  # by scan


class ClassificationEvaluation(Evaluation[SliceResults]):
    APPLIED_MODEL = ENSEMBLE

    def final_model(self, context: Context) -> tuple[Bundle[Card], Results]:
        steps = list_fuse_steps(context)
        parts = [Bundle.load(context.input(s, FILE_NAME)).of(ClassificationCard) for s in steps]
        return join_models(parts), _load_fused_results(context)

    def trained_results(self, context: Context) -> dict[str, Results]:
        settings, folds = context.spec.settings, context.manifest.folds
        found = {
            model.name: _load_probabilities(
                context, [explain_name(model.name, f.name) for f in folds]
            )
            for model in settings.models
        }
        members = [found[name] for name in settings.final_members]
        found[AVERAGE] = {scan: np.mean([m[scan] for m in members], axis=0) for scan in members[0]}
        results: dict[str, Results] = {
            name: {scan: SliceResults(rows) for scan, rows in scans.items()}
            for name, scans in found.items()
        }
        return results | {ENSEMBLE: _load_fused_results(context)}

    def result_from(self, record: PredictionRecord) -> SliceResults:
        return load_slice_results(record)

    def score_scans(self, test_set: TestSet, results: Results) -> dict[str, ScoredScan]:
        scans, by_scan = {}, is_judged_by_scan(test_set)
        are_right = predict_scans(test_set, results).are_right.astype(float).tolist()
        for case, score in zip(test_set.cases, are_right, strict=True):
            whole, own = score if case.id in results else None, {case.id: score} if by_scan else {}
            scans[case.id] = test_set.scored_scan(case, case.label, whole_score=whole, scores=own)
        if not by_scan:
            slices, predictions = predict_slices(test_set, results)
            for one, is_right in zip(slices, predictions.are_right, strict=True):
                scans[one.case.id].scores[one.name] = float(is_right)
        return scans

    def headline(self, test_set: TestSet, results: Results) -> tuple[float, Interval | None]:
        if is_judged_by_scan(test_set):
            predictions = predict_scans(test_set, results)
        else:
            predictions = predict_slices(test_set, results)[1]
        score = score_classes(predictions, test_set.label_names)
        return score.accuracy, score.accuracy_ci


EVALUATION = ClassificationEvaluation()


def list_fuse_steps(context: Context) -> list[str]:
    return [fuse_name(fold.name) for fold in context.manifest.folds]


def list_fusions(test_set: TestSet) -> list[FoldFusion]:
    if test_set.applied and isinstance(test_set.applied.card, ClassificationCard):
        return test_set.applied.card.fusions
    steps = list_fuse_steps(test_set.context)
    return [FoldFusion.model_validate(test_set.context.load_result(s).summary) for s in steps]


def is_judged_by_scan(test_set: TestSet) -> bool:
    pooling = list_fusions(test_set)[0].pooling
    return bool(pooling and pooling.by_scan)


def predict_slices(test_set: TestSet, results: Results) -> tuple[list[SliceRef], ClassPredictions]:
    """Return the accepted test slices and then the refused ones, with their probabilities."""
    accepted, refused = [], []
    for case in test_set.cases:
        if test_set.is_refused(case):
            pictures = [key for key in case.files if is_image(key) and key != case.mask]
            refused += [SliceRef(case, 0, name, "") for name in pictures or [case.id]]
        else:
            digests = enumerate(test_set.records[case.id].slices.items())
            accepted += [SliceRef(case, n, slice_path(case, name), d) for n, (name, d) in digests]
    slices = accepted + refused
    rows = [results[s.case.id].probabilities[s.number] if s.digest else None for s in slices]
    return slices, _gather(test_set, [one.case for one in slices], rows)


def predict_scans(test_set: TestSet, results: Results) -> ClassPredictions:
    rows = [results[case.id].pool()[0] if case.id in results else None for case in test_set.cases]
    return _gather(test_set, test_set.cases, rows)


def _gather(
    test_set: TestSet, cases: Sequence[Case], rows: Sequence[Floats | None]
) -> ClassPredictions:
    """Give what is refused or unfamiliar the worst prediction, so that it stays in every score."""
    classes = test_set.label_names
    truth = np.array([classes.index(case.label or "") for case in cases], dtype=np.int64)
    probabilities = (1 - np.eye(len(classes))[truth]) / (len(classes) - 1)
    for number, row in enumerate(rows):
        if row is not None and are_familiar(row):
            probabilities[number] = row
    patients = np.unique([case.patient for case in cases], return_inverse=True)[1]
    return ClassPredictions(probabilities, truth, patients)


def _load_fused_results(context: Context) -> Results:
    folds = zip(context.manifest.folds, list_fusions(TestSet(context)), strict=True)
    poolings = {scan: fusion.pooling for fold, fusion in folds for scan in fold.test}
    found = _load_probabilities(context, list_fuse_steps(context))
    return {
        s: SliceResults(rows, poolings[s]).withhold_if_unfamiliar() for s, rows in found.items()
    }


def _load_probabilities(context: Context, steps: list[str]) -> dict[str, Floats]:
    """Divide the test slices' probabilities among their scans. `steps` has one for each fold."""
    pooled = np.concatenate([np.load(context.input(step, PROBABILITIES_FILE)) for step in steps])
    scans = [case.id for case in TestSet(context).cases if not context.records[case.id].refusal]
    ends = np.cumsum([len(context.records[scan].slices) for scan in scans], dtype=int)
    return dict(zip(scans, np.split(pooled.astype(float), ends), strict=False))
