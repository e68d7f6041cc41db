"""Scoring detectors by LUNA16's rules: the FROC curve and its mean sensitivity, the CPM."""

from collections.abc import Mapping

from hilum.datasets.manifest import Case, Fold, PredictionRecord
from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Marks
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.scoring.bootstrap import Interval
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.froc import FrocScore, score_outcomes
from hilum.scoring.matching import ScanOutcome, match_marks
from hilum.scoring.operating_points import Thresholds
from hilum.spec.detection import Detection
from hilum.task import Evaluation
from hilum.tasks.detection.card import DetectionCard, OperatingPoint
from hilum.tasks.detection.nn.fusion import Vote, fit_votes, fuse_marks
from hilum.tasks.detection.plan import detect_name
from hilum.tasks.detection.stored_marks import NO_MARKS, load_marks, load_pooled_marks, save_marks
from hilum.worker.context import Context
from hilum.worker.trained import join_best

DETECTIONS = "detections.csv"
MarksByScan = Mapping[str, Marks]


class DetectionEvaluation(Evaluation[Marks]):
    def final_model(self, context: Context) -> tuple[Bundle[Card], MarksByScan]:
        bundle, test_set = join_best(context).of(DetectionCard), TestSet(context)
        settings, merged = context.spec.block(Detection), {}
        scored = {case.id for case in list_scored_cases(test_set)}
        validated: dict[str, list[ScanOutcome]] = {}
        for fold in context.manifest.folds:
            steps = [detect_name(name, fold.name) for name in settings.final_members]
            votes, validated[fold.name] = _calibrate(context, steps, fold)
            own = (member for member in bundle.card.members if member.fold == fold.name)
            for member, vote in zip(own, votes, strict=True):
                member.vote = vote
            members = [load_marks(context, step, DETECTIONS) for step in steps]
            for scan in scored.intersection(fold.test):
                merged[scan] = fuse_marks([marks.get(scan, NO_MARKS) for marks in members], votes)
        save_marks(context, DETECTIONS, dict(sorted(merged.items())))
        rate = settings.false_positives_per_scan
        bundle.card.operating_point = _choose_operating_point(validated, rate)
        return bundle, merged

    def trained_results(self, context: Context) -> dict[str, MarksByScan]:
        settings = context.spec.settings
        results: dict[str, MarksByScan] = {
            model.name: load_pooled_marks(context, model.name, DETECTIONS)
            for model in settings.models
        }
        return results | {settings.final_name: load_marks(context, "ensemble", DETECTIONS)}

    def result_from(self, record: PredictionRecord) -> Marks:
        return Marks.from_rows(record.saved["marks"])

    def score_scans(self, test_set: TestSet, results: MarksByScan) -> dict[str, ScoredScan]:
        return {
            case.id: test_set.scored_scan(
                case,
                case.findings,
                outcome=match_marks(results.get(case.id, NO_MARKS), case.findings),
            )
            for case in list_scored_cases(test_set)
        }

    def headline(self, test_set: TestSet, results: MarksByScan) -> tuple[float, Interval | None]:
        froc = score_froc(self.score_scans(test_set, results))
        return froc.cpm, froc.cpm_ci


EVALUATION = DetectionEvaluation()


def _calibrate(
    context: Context, steps: list[str], fold: Fold
) -> tuple[list[Vote], list[ScanOutcome]]:
    """Fit the members' votes, and return them with their outcomes on the validation scans.

    Only this fold's are used, as those of other folds are its test scans.
    """
    members = [load_marks(context, step, "validation.csv") for step in steps]
    scans = [
        ([marks.get(scan, NO_MARKS) for marks in members], context.manifest.cases[scan].findings)
        for scan in sorted(fold.validation)
        if not context.records[scan].refusal
    ]
    votes = fit_votes(scans, len(members))
    return votes, [match_marks(fuse_marks(marks, votes), findings) for marks, findings in scans]


def _choose_operating_point(validated: dict[str, list[ScanOutcome]], rate: float) -> OperatingPoint:
    def choose(thresholds: Thresholds) -> float:
        return thresholds.find(max(rate, thresholds.rates[0]))

    pooled = Thresholds.fit([outcome for own in validated.values() for outcome in own])
    by_fold = {fold: choose(Thresholds.fit(own)) for fold, own in validated.items()}
    return OperatingPoint(threshold=choose(pooled), fold_thresholds=by_fold, thresholds=pooled)


def score_froc(scans: Mapping[str, ScoredScan]) -> FrocScore:
    """Compute the FROC figures, with intervals that resample patients."""
    return score_outcomes(
        [*get_outcomes(scans).values()], patients=[scan.patient for scan in scans.values()]
    )


def get_outcomes(scans: Mapping[str, ScoredScan]) -> dict[str, ScanOutcome]:
    return {scan: one.outcome for scan, one in scans.items() if one.outcome is not None}


def list_scored_cases(test_set: TestSet) -> list[Case]:
    """Return the test cases by id, with refused ones so that their nodules count as missed.

    A refused file that no table names may be a mask or a stray. As a scan without false
    positives, it could only raise the score.
    """
    cases = (case for case in test_set.cases if case.is_named or not test_set.is_refused(case))
    return sorted(cases, key=lambda case: case.id)
