"""The report of a detection run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Marks
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.models.parts import WHOLE
from hilum.report.context import ReportContext
from hilum.report.pages import render_report
from hilum.report.plots import plot_froc
from hilum.scoring.candidates import DECISION_THRESHOLD, CandidateScore, score_candidates
from hilum.scoring.froc import Froc, FrocScore
from hilum.scoring.matching import ScanOutcome
from hilum.scoring.operating_points import OperatingScore, score_at_thresholds
from hilum.task import Reporter
from hilum.tasks.detection.card import DetectionCard
from hilum.tasks.detection.evaluation import (
    EVALUATION,
    MarksByScan,
    get_outcomes,
    list_scored_cases,
    score_froc,
)
from hilum.tasks.detection.galleries import SIDE_MM, ScanLoader, build_galleries
from hilum.tasks.detection.stored_marks import NO_MARKS, load_pooled_marks, save_marks
from hilum.worker.scans import PreparedScans

TEMPLATE = Path(__file__).with_name("templates") / "detection.html"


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

    @property
    def refused_test_scans(self) -> int:
        test_set = self.models[self.final].outcomes
        return sum(1 for scan in self.run.scans if not scan.accepted and scan.id in test_set)


def _render(result: DetectionReport, load_scan: ScanLoader) -> str:
    final, scans = result.models[result.final], result.run.scans
    patients = [result.run.manifest.cases[scan].patient for scan in final.outcomes]
    curves = {name: Froc(list(m.outcomes.values()), patients) for name, m in result.models.items()}
    readable = {s.id: final.outcomes[s.id] for s in scans if s.accepted and s.id in final.outcomes}
    threshold = (
        max(result.operating.thresholds) if result.operating else final.score.thresholds["1"]
    )
    return render_report(
        TEMPLATE,
        result.run,
        "CPM",
        result=result,
        score=final.score,
        froc_plot=plot_froc(curves, result.final, with_band=final.score.cpm_ci is not None),
        galleries=build_galleries(
            readable, math.inf if threshold is None else threshold, load_scan
        ),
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
        operating = _score_operating_point(test_set, scored[test_set.final_model].outcomes)
        report = DetectionReport(run, scored, test_set.final_model, operating)
        return _render(report, PreparedScans(test_set.context).fetch_temporarily), _metrics(report)


REPORTER = DetectionReporter()


def _score(test_set: TestSet, marks: MarksByScan) -> ScoredModel:
    scans = EVALUATION.score_scans(test_set, marks)
    return ScoredModel(get_outcomes(scans), score_froc(scans))


def _score_operating_point(
    test_set: TestSet, outcomes: dict[str, ScanOutcome]
) -> OperatingScore | None:
    """Score each test scan at a threshold that was chosen without it."""
    context, manifest = test_set.context, test_set.manifest
    if test_set.applied:
        by_fold = {WHOLE: context.step.arguments["threshold"]}
    else:
        model = Bundle.load(context.input("ensemble", FILE_NAME)).of(DetectionCard)
        by_fold = model.card.operating_point.fold_thresholds if model.card.operating_point else {}
    if None in by_fold.values() or not by_fold:
        return None
    thresholds = {scan: by_fold[fold.name] for fold in manifest.folds for scan in fold.test}
    patients = [manifest.cases[scan].patient for scan in outcomes]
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
    return final | {"refused_test_scans": report.refused_test_scans, "models": models}
