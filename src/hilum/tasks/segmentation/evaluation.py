"""Scoring masks by their overlap with the reference, on each scan's own grid."""

from collections.abc import Mapping

from hilum.datasets.manifest import Case, PredictionRecord
from hilum.errors import RefusalError
from hilum.evaluation.test_set import TestSet
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.scoring.bootstrap import Interval
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.overlap import (
    UNREAD,
    Measures,
    Overlap,
    compute_case_measures,
    estimate_means,
)
from hilum.spec.segmentation import Segmentation
from hilum.task import Evaluation
from hilum.tasks.segmentation import files
from hilum.tasks.segmentation.card import SegmentationCard
from hilum.tasks.segmentation.plan import segment_name
from hilum.worker.context import Context
from hilum.worker.trained import join_best

OverlapsByScan = Mapping[str, list[Overlap]]  # one for each label


class SegmentationEvaluation(Evaluation[list[Overlap]]):
    def final_model(self, context: Context) -> tuple[Bundle[Card], OverlapsByScan]:
        settings = context.spec.block(Segmentation)
        if not (results := self.trained_results(context)):
            raise RefusalError("Every test scan is refused. `hilum status RUN --scans` says why.")
        bundle = join_best(context).of(SegmentationCard)
        bundle.card.refine = settings.refines_final
        return bundle, results[settings.final_name]

    def trained_results(self, context: Context) -> dict[str, OverlapsByScan]:
        pooled: files.Overlaps = {}
        for fold in context.manifest.folds:
            file = context.input(segment_name(fold.name), files.OVERLAPS_FILE)
            for method, scans in files.OVERLAPS.validate_json(file.read_bytes()).items():
                pooled.setdefault(method, {}).update(scans)
        return {**pooled}

    def result_from(self, record: PredictionRecord) -> list[Overlap]:
        return [Overlap.model_validate(overlap) for overlap in record.saved["overlaps"]]

    def score_scans(self, test_set: TestSet, results: OverlapsByScan) -> dict[str, ScoredScan]:
        scans = {}
        for scan, measures in measure_scans(test_set, results).items():
            case, scores = test_set.manifest.cases[scan], {scan: measures["dice"] or 0.0}
            scans[scan] = test_set.scored_scan(
                case, _reference_digest(test_set, case), scores=scores
            )
        return scans

    def headline(self, test_set: TestSet, results: OverlapsByScan) -> tuple[float, Interval | None]:
        dice = estimate_means(measure_scans(test_set, results), patient_ids(test_set))["dice"]
        return dice.mean, dice.interval


EVALUATION = SegmentationEvaluation()


def patient_ids(test_set: TestSet) -> dict[str, str]:
    return {scan: case.patient for scan, case in test_set.manifest.cases.items()}


def list_missed_scans(test_set: TestSet) -> list[str]:
    """Return the refused test scans that had something to be scored against."""
    settings = test_set.context.spec.segmentation
    has_made_masks = settings is not None and settings.masks != "files"
    refused = filter(test_set.is_refused, test_set.cases)
    return [case.id for case in refused if case.mask or has_made_masks or not case.files]


def measure_scans(test_set: TestSet, results: OverlapsByScan) -> dict[str, Measures]:
    accepted = {scan: compute_case_measures(labels) for scan, labels in results.items()}
    return accepted | dict.fromkeys(list_missed_scans(test_set), UNREAD)


def _reference_digest(test_set: TestSet, case: Case) -> str | None:
    """Identify the reference as it was scored: at the scan's own size, with the run's labels."""
    if test_set.is_refused(case):
        return None
    context = test_set.context
    return context.scan_files.find_hashes(context.records[case.id]).get(files.REFERENCE_FILE)
