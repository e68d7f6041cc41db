"""The report of a segmentation run."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.image import imsave
from numpy.typing import NDArray

from hilum.evaluation.test_set import TestSet
from hilum.formats.tables import write_table
from hilum.report.context import ReportContext
from hilum.report.pages import render_report
from hilum.report.plots import data_uri
from hilum.scoring.overlap import (
    MEASURES,
    MeanEstimate,
    Measures,
    Overlap,
    estimate_means,
    mean_dice,
)
from hilum.spec.segmentation import Segmentation
from hilum.task import Reporter
from hilum.tasks.segmentation import files
from hilum.tasks.segmentation.evaluation import (
    OverlapsByScan,
    measure_scans,
    patient_ids,
)
from hilum.tasks.segmentation.methods_text import describe_dice, describe_final_unet, describe_unets
from hilum.tasks.segmentation.plan import segment_name
from hilum.training.history import SweepEntry

CASES_FILE = "cases.csv"
TEMPLATE = Path(__file__).with_name("templates") / "segmentation.html"

AGREED, MISSED, EXTRA, CONFUSED = (61, 220, 132), (255, 179, 0), (255, 92, 92), (200, 110, 255)
TINT = 0.2


class WorstSlice(NamedTuple):
    """The slice of a scan with the most wrong pixels."""

    scan: str
    number: int
    grey: NDArray[np.uint8]
    reference: NDArray[np.uint8]
    prediction: NDArray[np.uint8]


@dataclass(frozen=True)
class SegmentationReport:
    run: ReportContext
    final: str
    cases: dict[str, Measures]  # of the final model
    methods: dict[str, dict[str, MeanEstimate]]
    labels: dict[str, dict[str, MeanEstimate]]  # of the final model, if there are several
    worst: list[WorstSlice]

    @property
    def distance_unit(self) -> str:
        return "mm" if any(scan.spacing for scan in self.run.scans) else "pixels"


def _render(result: SegmentationReport) -> str:
    return render_report(
        TEMPLATE,
        result.run,
        "Dice",
        result=result,
        dice=result.methods[result.final]["dice"],
        pictures=[(one, _render_slice(one)) for one in result.worst],
        cases=sorted(result.cases.items(), key=lambda case: case[1]["dice"] or 0),
    )


def _render_slice(one: WorstSlice) -> str:
    colours = np.dstack([one.grey] * 3)
    actual, predicted = one.reference > 0, one.prediction > 0
    colours[actual] = (1 - TINT) * colours[actual] + TINT * np.array(AGREED)
    colours[one.reference != one.prediction] = CONFUSED
    colours[actual & ~predicted], colours[predicted & ~actual] = MISSED, EXTRA
    png = io.BytesIO()
    imsave(png, colours, format="png")
    return data_uri(png.getvalue())


class SegmentationReporter(Reporter[list[Overlap]]):
    def report(
        self, test_set: TestSet, models: Mapping[str, OverlapsByScan], run: ReportContext
    ) -> tuple[str, dict[str, Any]]:
        patients, final = patient_ids(test_set), models[test_set.final_model]
        cases = {method: measure_scans(test_set, scans) for method, scans in models.items()}
        several_labels = test_set.label_names if len(test_set.label_names) > 1 else []
        report = SegmentationReport(
            run=run,
            final=test_set.final_model,
            cases=cases[test_set.final_model],
            methods={
                method: estimate_means(measures, patients) for method, measures in cases.items()
            },
            labels={
                name: estimate_means(
                    {scan: own[n].measures() for scan, own in final.items()}, patients
                )
                for n, name in enumerate(several_labels)
            },
            worst=_load_worst_slices(test_set, final),
        )
        rows = [
            [method, scan, patients[scan], *(measures[name] for name in MEASURES)]
            for method in cases
            for scan, measures in sorted(cases[method].items())
        ]
        table = write_table(["method", "scan", "patient", *MEASURES], rows)
        (test_set.context.output / CASES_FILE).write_text(table, encoding="utf-8")
        return _render(report), _metrics(report)

    def describe_models(self, test_set: TestSet, trainings: Sequence[SweepEntry]) -> Iterable[str]:
        return describe_unets(test_set.context.spec.block(Segmentation))

    def describe_final_model(self, test_set: TestSet) -> Iterable[str]:
        settings = test_set.context.spec.block(Segmentation)
        return describe_final_unet(settings, test_set.load_results())

    def describe_scoring(self, test_set: TestSet) -> Iterable[str]:
        return [describe_dice(len(test_set.label_names))]


REPORTER = SegmentationReporter()


def _load_worst_slices(test_set: TestSet, results: OverlapsByScan) -> list[WorstSlice]:
    """Load the slice with the most wrong pixels of each of the worst scans."""
    slices = []
    if test_set.applied:
        for scan in sorted(results, key=lambda scan: mean_dice(results[scan]))[: files.WORST_CASES]:
            with test_set.applied.saved_files(scan, files.WORST_FILE) as folder:
                file = np.load(folder / files.WORST_FILE)
                slices.append(WorstSlice(scan, int(file["number"]), *file["planes"]))
        return slices
    for fold in test_set.manifest.folds:
        with np.load(test_set.context.input(segment_name(fold.name), files.WORST_FILE)) as file:
            for n, (scan, number) in enumerate(zip(file["ids"], file["slices"], strict=True)):
                slices.append(WorstSlice(str(scan), int(number), *file[f"arr_{n}"]))
    return sorted(slices, key=lambda one: mean_dice(results[one.scan]))[: files.WORST_CASES]


def _metrics(report: SegmentationReport) -> dict[str, Any]:
    final = report.methods[report.final]
    return _figures(final) | {
        "no_interval_reason": final["dice"].no_interval_reason,
        "scans": len(report.cases),
        "patients": final["dice"].patients,
        "distance_unit": report.distance_unit,
        "refused_test_scans": report.run.refused_test_scans,
        "models": {method: _figures(own) for method, own in report.methods.items()},
        "labels": {label: _figures(own) for label, own in report.labels.items()},
    }


def _figures(measures: dict[str, MeanEstimate]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name in MEASURES:
        estimate = measures.get(name)
        figures[name] = estimate.mean if estimate else None
        figures[f"{name}_ci"] = estimate.interval if estimate else None
    return figures
