"""The report of a detection run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Marks
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.report.context import ReportContext
from hilum.report.pages import render_report
from hilum.report.plots import plot_froc
from hilum.scoring.breakdown import Measure
from hilum.scoring.candidates import DECISION_THRESHOLD, CandidateScore, score_candidates
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.froc import Froc, FrocScore
from hilum.scoring.matching import ScanOutcome
from hilum.scoring.metric import CPM, Metric
from hilum.scoring.operating_points import OperatingScore, count_at_threshold, score_at_thresholds
from hilum.spec.detection import Detection
from hilum.task import Reporter
from hilum.tasks.detection.card import DetectionCard, OperatingPoint
from hilum.tasks.detection.evaluation import (
    EVALUATION,
    MarksByScan,
    get_outcomes,
    list_scored_cases,
    score_froc,
)
from hilum.tasks.detection.galleries import SIDE_MM, build_galleries
from hilum.tasks.detection.methods_text import describe_detectors, describe_froc, describe_fusion
from hilum.tasks.detection.nodule_table import NODULES_FILE, tabulate_nodules
from hilum.tasks.detection.stored_marks import NO_MARKS, load_pooled_marks, save_marks
from hilum.training.history import SweepEntry

TEMPLATE = Path(__file__).with_name("templates") / "detection.html"
SENSITIVITY = Metric("sensitivity", "sensitivity", unit="nodules")
FALSE_FINDINGS = Metric("false_positives_per_scan", "false findings per scan")


@dataclass(frozen=True)
class ScoredModel:
    outcomes: dict[str, ScanOutcome]
    score: FrocScore
    proposals: FrocScore | None = None  # an ensemble has no stages of its own
    candidates: CandidateScore | None = None


@dataclass(frozen=True)
class DetectionReport:
    run: ReportContext
    models: dict[str, ScoredModel]
    final: str
    operating: OperatingScore | None  # None if the model has no threshold


def _render(test_set: TestSet, result: DetectionReport, thresholds: Mapping[str, float]) -> str:
    final, records = result.models[result.final], test_set.records
    patients = [result.run.manifest.cases[scan].patient for scan in final.outcomes]
    curves = {name: Froc(list(m.outcomes.values()), patients) for name, m in result.models.items()}
    unsearched = {scan: len(record.unsearched) for scan, record in records.items()}
    return render_report(
        TEMPLATE,
        result.run,
        "CPM",
        result=result,
        score=final.score,
        froc_plot=plot_froc(curves, result.final, with_band=final.score.cpm_ci is not None),
        galleries=build_galleries(test_set, final.outcomes, thresholds),
        unsearched=sum(unsearched.values()),
        unsearched_in_test=sum(unsearched[scan] for scan in final.outcomes),
        side_mm=SIDE_MM,
        decision_threshold=DECISION_THRESHOLD,
    )


class DetectionReporter(Reporter[Marks]):
    def report(
        self, test_set: TestSet, models: Mapping[str, MarksByScan], run: ReportContext
    ) -> tuple[str, dict[str, Any]]:
        scored = {name: _score(test_set, marks) for name, marks in models.items()}
        if test_set.applied:
            marks = dict(sorted(models[test_set.final_model].items()))
            save_marks(test_set.context, "scored-detections.csv", marks)
        else:
            for model in test_set.context.spec.settings.models:
                scored[model.name] = _add_stages(test_set, model.name, scored[model.name])
        outcomes = scored[test_set.final_model].outcomes
        own = _find_own_thresholds(test_set)
        thresholds = own or _find_test_thresholds(outcomes)
        operating = _score_operating_point(test_set, outcomes, own) if own else None
        table = tabulate_nodules(test_set, outcomes, models[test_set.final_model], thresholds)
        (test_set.context.output / NODULES_FILE).write_text(table, encoding="utf-8")
        report = DetectionReport(run, scored, test_set.final_model, operating)
        return _render(test_set, report, thresholds), _metrics(report)

    def list_measures(self, test_set: TestSet, scans: Mapping[str, ScoredScan]) -> list[Measure]:
        """Count each scan at the whole test set's thresholds, as a model has none for a group."""
        outcomes = get_outcomes(scans)
        thresholds = _find_own_thresholds(test_set) or _find_test_thresholds(outcomes)
        ends = np.cumsum([len(outcome.nodules) for outcome in outcomes.values()])
        credits = np.split(Froc([*outcomes.values()]).credit_nodules(), ends[:-1])
        cpm, found, false = {}, {}, {}
        for (scan, outcome), credit in zip(outcomes.items(), credits, strict=True):
            hits, false_positives = count_at_threshold(outcome, thresholds[scan])
            cpm[scan], found[scan] = (float(credit.sum()), len(credit)), (hits, len(credit))
            false[scan] = (false_positives, 1)
        return [
            Measure(CPM._replace(unit="nodules"), cpm),
            Measure(SENSITIVITY, found),
            Measure(FALSE_FINDINGS, false, lower_is_better=True),
        ]

    def describe_models(self, test_set: TestSet, trainings: Sequence[SweepEntry]) -> Iterable[str]:
        return describe_detectors(test_set.context.spec.block(Detection), trainings)

    def describe_final_model(self, test_set: TestSet) -> Iterable[str]:
        settings = test_set.context.spec.block(Detection)
        return describe_fusion(settings, _load_operating_point(test_set))

    def describe_scoring(self, test_set: TestSet) -> Iterable[str]:
        return describe_froc(list_scored_cases(test_set))


REPORTER = DetectionReporter()


def _score(test_set: TestSet, marks: MarksByScan) -> ScoredModel:
    scans = EVALUATION.score_scans(test_set, marks)
    return ScoredModel(get_outcomes(scans), score_froc(scans))


def _load_operating_point(test_set: TestSet) -> OperatingPoint | None:
    model = Bundle.load(test_set.context.input("ensemble", FILE_NAME))
    return model.of(DetectionCard).card.operating_point


def _find_own_thresholds(test_set: TestSet) -> dict[str, float]:
    """Return each test scan's threshold, which was chosen without it. A model may have none."""
    if test_set.applied:
        threshold = test_set.context.step.arguments["threshold"]
        return {} if threshold is None else {case.id: threshold for case in test_set.cases}
    if (point := _load_operating_point(test_set)) is None:
        return {}
    folds = test_set.manifest.folds
    return {scan: point.fold_thresholds[fold.name] for fold in folds for scan in fold.test}


def _find_test_thresholds(outcomes: Mapping[str, ScanOutcome]) -> dict[str, float]:
    """Give each scan the threshold at which they all have one false positive per scan."""
    threshold = Froc([*outcomes.values()]).threshold(1)
    return dict.fromkeys(outcomes, math.inf if threshold is None else threshold)


def _score_operating_point(
    test_set: TestSet, outcomes: Mapping[str, ScanOutcome], thresholds: Mapping[str, float]
) -> OperatingScore:
    patients = [test_set.manifest.cases[scan].patient for scan in outcomes]
    return score_at_thresholds([*outcomes.values()], [thresholds[s] for s in outcomes], patients)


def _add_stages(test_set: TestSet, model: str, scored: ScoredModel) -> ScoredModel:
    """Add the scores of the first stage alone, and of the second as a classifier."""
    proposals = load_pooled_marks(test_set.context, model, "proposals.csv")
    candidates = load_pooled_marks(test_set.context, model, "candidates.csv")
    pairs = ((candidates.get(c.id, NO_MARKS), c.findings) for c in list_scored_cases(test_set))
    return replace(
        scored,
        proposals=_score(test_set, proposals).score,
        candidates=score_candidates(pairs),
    )


def _metrics(report: DetectionReport) -> dict[str, Any]:
    """Return the final model's figures, with a few of each model's below `models`."""
    models = {}
    for name, model in report.models.items():
        models[name] = model.score.model_dump(include={"cpm", "cpm_ci", "sensitivity"})
        if model.proposals and model.candidates:
            models[name]["proposal_cpm"] = model.proposals.cpm
            models[name]["candidates"] = model.candidates.model_dump()
    final = report.models[report.final].score.model_dump()
    final["operating_point"] = report.operating and report.operating.model_dump()
    return final | {"refused_test_scans": report.run.refused_test_scans, "models": models}
