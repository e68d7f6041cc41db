"""The report of a classification run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hilum.evaluation.test_set import TestSet
from hilum.formats.tables import write_table
from hilum.imaging.io.image_names import is_image
from hilum.report.context import ReportContext
from hilum.report.pages import render_report
from hilum.scoring.classes import (
    ClassPredictions,
    ClassScore,
    Reliability,
    measure_reliability,
    score_classes,
)
from hilum.scoring.paired import Comparison, compare_means
from hilum.spec.classification import AVERAGE, Classification
from hilum.spec.models import ENSEMBLE
from hilum.task import Reporter
from hilum.tasks.classification.card import FoldFusion
from hilum.tasks.classification.evaluation import (
    Results,
    is_judged_by_scan,
    list_fuse_steps,
    list_fusions,
    predict_scans,
    predict_slices,
)
from hilum.tasks.classification.galleries import show_decisions, show_mistakes
from hilum.tasks.classification.methods_text import (
    describe_accuracy,
    describe_classifiers,
    describe_fusion,
)
from hilum.tasks.classification.plan import PLAN
from hilum.tasks.classification.plots import plot_reliability, plot_roc
from hilum.tasks.classification.pooling import SliceResults, are_familiar
from hilum.tasks.classification.prediction import ClassPrediction, name_label
from hilum.tasks.classification.shortcuts import SHORTCUTS_FILE, Shortcuts, Trials, judge_shortcuts
from hilum.tasks.classification.slice_index import find_duplicate_slices, slice_path
from hilum.training.history import SweepEntry

HEADLINE = {"accuracy", "accuracy_ci", "sensitivity", "specificity", "auc"}
TEMPLATE = Path(__file__).with_name("templates") / "classification.html"
SLICE, SCAN, PATIENT = "slice", "scan", "patient"

Scores = dict[str, ClassScore]  # by SLICE, SCAN and PATIENT


@dataclass(frozen=True)
class ClassificationReport:
    unit: str  # SLICE or SCAN: what the labels belong to
    models: dict[str, Scores]
    mean_of_slices: (
        ClassScore | None
    )  # the ensemble by scan without attention, if scans have slices
    gains: dict[str, Comparison]  # of the ensemble over each member and their average
    unfamiliar: int  # slices or scans
    reliability: Reliability
    shortcuts: Shortcuts | None
    fusions: list[FoldFusion]
    copies: list[tuple[str, ...]]  # pairs of identical images in different sets


class ClassificationReporter(Reporter[SliceResults]):
    def report(
        self, test_set: TestSet, models: Mapping[str, Results], run: ReportContext
    ) -> tuple[str, dict[str, Any]]:
        classes, final = test_set.label_names, models[ENSEMBLE]
        unit = SCAN if is_judged_by_scan(test_set) else SLICE
        predictions = {name: _predict_levels(test_set, own) for name, own in models.items()}
        judged, trials = predictions[ENSEMBLE][unit], _load_trials(test_set)
        # Only what is refused or unfamiliar gives its true class no probability at all.
        has_label = judged.probabilities[np.arange(len(judged.truth)), judged.truth] > 0
        has_stacks = any(len(own.probabilities) > 1 for own in final.values())
        averaged = predict_scans(
            test_set, {s: SliceResults(r.probabilities) for s, r in final.items()}
        )
        report = ClassificationReport(
            unit,
            models={
                name: {level: score_classes(own, classes) for level, own in levels.items()}
                for name, levels in predictions.items()
            },
            mean_of_slices=score_classes(averaged, classes) if has_stacks else None,
            gains={
                n: _compare(own[unit], judged) for n, own in predictions.items() if n != ENSEMBLE
            },
            unfamiliar=sum(
                int((~are_familiar(own.pool()[0] if unit == SCAN else own.probabilities)).sum())
                for own in final.values()
            ),
            reliability=measure_reliability(
                judged.probabilities[has_label], judged.truth[has_label]
            ),
            shortcuts=judge_shortcuts(trials, classes),
            fusions=list_fusions(test_set),
            copies=_list_copies(test_set),
        )
        _save_predictions(test_set, final)
        levels = [unit, SCAN, PATIENT, SLICE] if has_stacks else [unit, PATIENT]
        levels = list(dict.fromkeys(levels))
        page = render_report(
            TEMPLATE,
            run,
            "true-class probability",
            result=report,
            final=report.models[ENSEMBLE],
            levels=levels,
            has_members=AVERAGE in models,
            roc_plot=plot_roc({f"By {k}": predictions[ENSEMBLE][k] for k in levels[:2]}, classes),
            reliability_plot=plot_reliability(report.reliability),
            mistakes=show_mistakes(test_set, final, by_scan=unit == SCAN),
            decisions=show_decisions(test_set, final),
            trial_pictures=trials[0].pictures if trials else [],
        )
        return page, _metrics(report) | {"refused_test_scans": run.refused_test_scans}

    def describe_models(self, test_set: TestSet, trainings: Sequence[SweepEntry]) -> Iterable[str]:
        firsts = (key for case in test_set.manifest.cases.values() for key in case.files[:1])
        settings = test_set.context.spec.block(Classification)
        return describe_classifiers(settings, has_volumes=not all(map(is_image, firsts)))

    def describe_final_model(self, test_set: TestSet) -> Iterable[str]:
        return describe_fusion(test_set.context.spec.block(Classification), list_fusions(test_set))

    def describe_scoring(self, test_set: TestSet) -> Iterable[str]:
        return describe_accuracy(by_scan=is_judged_by_scan(test_set))


REPORTER = ClassificationReporter()


def _predict_levels(test_set: TestSet, results: Results) -> dict[str, ClassPredictions]:
    scans = predict_scans(test_set, results)
    return {SLICE: predict_slices(test_set, results)[1], SCAN: scans, PATIENT: scans.by_patient()}


def _compare(other: ClassPredictions, ensemble: ClassPredictions) -> Comparison:
    a, b = (
        {str(n): float(right) for n, right in enumerate(p.are_right)} for p in (other, ensemble)
    )
    return compare_means(PLAN.METRIC, a, b, {str(n): f"p{p}" for n, p in enumerate(other.patients)})


def _load_trials(test_set: TestSet) -> list[Trials]:
    context = test_set.context
    return [
        Trials.model_validate_json(context.input(step, SHORTCUTS_FILE).read_bytes())
        for step in ([] if test_set.applied else list_fuse_steps(context))
        if SHORTCUTS_FILE in context.load_result(step).files.sha256
    ]


def _list_copies(test_set: TestSet) -> list[tuple[str, ...]]:
    folds = [] if test_set.applied else test_set.manifest.folds
    pairs = (pair for fold in folds for pair in find_duplicate_slices(test_set.context, fold))
    return sorted({tuple(sorted(one.name for one in pair)) for pair in pairs})


def _save_predictions(test_set: TestSet, results: Results) -> None:
    """Write a table with a row for each accepted test slice, and one for each scan."""
    classes, slices, scans = test_set.label_names, [], []
    for case in (case for case in test_set.cases if case.id in results):
        names, own = [*test_set.records[case.id].slices], results[case.id]
        (pooled, attention), known = own.pool(), (case.label, case.patient)
        for name, row, weight in zip(names, own.probabilities, attention.round(6), strict=True):
            label = name_label(classes, row)
            slices.append([slice_path(case, name), label, *row.round(6), *known, weight])
        whole = ClassPrediction(classes, own.probabilities, names, pooling=own.pooling)
        scans.append(
            [case.id, whole.label, *pooled.round(6), *known, " ".join(whole.deciding_slices)]
        )
    tables = {
        "predictions.csv": ("attention", slices),
        "scan-predictions.csv": ("deciding_slices", scans),
    }
    for file, (last, rows) in tables.items():
        table = write_table(["path", "label", *classes, "truth", "patient", last], rows)
        (test_set.context.output / file).write_text(table, encoding="utf-8")


def _metrics(report: ClassificationReport) -> dict[str, Any]:
    def dump(scores: Scores, include: set[str] | None = None) -> dict[str, Any]:
        levels = {f"by_{level}": own.model_dump(include=include) for level, own in scores.items()}
        return levels[f"by_{report.unit}"] | levels

    averaged = report.mean_of_slices
    return dump(report.models[ENSEMBLE]) | {
        "unit": report.unit,
        "mean_of_slices": averaged and averaged.model_dump(include=HEADLINE),
        "gains": {
            name: gain.model_dump(include={"difference", "interval", "verdict"})
            for name, gain in report.gains.items()
        },
        "unfamiliar": report.unfamiliar,
        "calibration_error": report.reliability.error,
        "shortcuts": report.shortcuts and report.shortcuts.model_dump(),
        "layers": {f.fold: [choice.model_dump() for choice in f.layers] for f in report.fusions},
        "identical_images": len(report.copies),
        "models": {name: dump(scores, HEADLINE) for name, scores in report.models.items()},
    }
