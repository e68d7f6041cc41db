"""The evaluate step: compare all methods on the pooled test scans, and write the report."""

from typing import Any

import numpy as np

from hilum.datasets.tables import write_table
from hilum.pipeline.segmentation import segment_name
from hilum.report.segmentation import Evaluation, WorstSlice, render
from hilum.scoring.overlap import MEASURES, Estimate, estimates
from hilum.spec.segmentation import Segmentation
from hilum.steps.context import Context
from hilum.steps.evaluate import background, publish_report
from hilum.steps.segmentation import shared

CASES_FILE = "cases.csv"


def evaluate(context: Context) -> None:
    task, patients = context.spec.block(Segmentation), shared.patients_of(context)
    overlaps = shared.pooled_overlaps(context)
    cases = {method: shared.measured(context, scans) for method, scans in overlaps.items()}
    final = overlaps[task.final_name]
    by_label = {
        name: estimates({scan: labels[n].measures() for scan, labels in final.items()}, patients)
        for n, name in enumerate(task.label_names if task.labels[1:] else [])
    }
    result = Evaluation(
        run=background(context, [model.name for model in task.models]),
        final=task.final_name,
        cases=cases[task.final_name],
        methods={method: estimates(measures, patients) for method, measures in cases.items()},
        labels=by_label,
        worst=_worst(context, cases[task.final_name]),
        refused_test_scans=len(shared.refused_test_scans(context)),
    )
    rows = [
        [method, scan, patients[scan], *(measures[name] for name in MEASURES)]
        for method in cases
        for scan, measures in sorted(cases[method].items())
    ]
    table = write_table(["method", "scan", "patient", *MEASURES], rows)
    (context.output / CASES_FILE).write_text(table, encoding="utf-8")
    publish_report(context, render(result), _metrics(result))


def _worst(context: Context, cases: dict[str, dict[str, Any]]) -> list[WorstSlice]:
    slices = []
    for fold in context.manifest.folds:
        with np.load(context.input(segment_name(fold.name), shared.WORST_FILE)) as file:
            for n, (scan, number) in enumerate(zip(file["ids"], file["slices"], strict=True)):
                slices.append(WorstSlice(str(scan), int(number), *file[f"arr_{n}"]))
    return sorted(slices, key=lambda one: cases[one.scan]["dice"])[: shared.WORST_CASES]


def _metrics(result: Evaluation) -> dict[str, Any]:
    return _figures(result.methods[result.final]) | {
        "scans": len(result.cases),
        "distance_unit": result.distance_unit,
        "final_model": result.final,
        "refused_test_scans": result.refused_test_scans,
        "models": {method: _figures(own) for method, own in result.methods.items()},
        "labels": {label: _figures(own) for label, own in result.labels.items()},
    }


def _figures(measures: dict[str, Estimate]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name in MEASURES:
        known = measures.get(name)
        figures |= {name: known and known.mean, f"{name}_ci": known and known.interval}
    return figures
