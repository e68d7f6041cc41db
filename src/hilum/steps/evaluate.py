"""The evaluate step: score the run's models on its test scans, and write the report."""

import json
import shutil
from typing import Any

from hilum.errors import pluralise
from hilum.evaluation.test_set import TestSet
from hilum.models.bundle import FILE_NAME
from hilum.pipeline.results import collect_provenance
from hilum.pipeline.summaries import EvaluateSummary
from hilum.report.context import ReportContext
from hilum.report.pages import render_report
from hilum.report.scan_table import build_scan_rows
from hilum.report.templating import TEMPLATES
from hilum.worker.context import Context
from hilum.worker.startup import pause_garbage_collection
from hilum.worker.trained import list_trainings


def evaluate(context: Context) -> None:
    test_set = TestSet.from_run(context)
    run, metrics = _build_report_context(test_set), None
    if test_set.manifest.folds:
        with pause_garbage_collection():
            reporter = test_set.task.reporter
        page, metrics = reporter.report(test_set, test_set.load_results(), run)
        metrics |= {
            "final_model": test_set.final_model,
            "folds": len(test_set.manifest.folds),
            "partial": test_set.manifest.partial,
            "caveat": context.spec.caveat,
        }
        (context.output / "metrics.json").write_text(json.dumps(metrics, indent=1))
    else:
        page = render_report(TEMPLATES / "predictions.html", run, "")
    (context.output / "report.html").write_text(page, encoding="utf-8")

    about_predictions: dict[str, Any] = {}
    if test_set.applied:
        # Later runs share this result, and it must not depend on this run's own copy.
        shutil.copyfile(test_set.applied.file, context.output / FILE_NAME)
        scans = pluralise(len(test_set.records), "scan has", "scans have")
        counts = f"{len(run.results)} of {scans} a result."
        about_predictions = {
            "predictions": context.load_result("collect").files.prefix,
            "remark": f"{counts} {context.step.arguments['scoring']}",
        }
    files = context.results.upload(context.step.key, context.output)
    model_files = files if test_set.applied else context.load_result("ensemble").files
    model = model_files.key(FILE_NAME)
    summary = EvaluateSummary(
        model=model, report=files.key("report.html"), metrics=metrics, **about_predictions
    )
    context.results.publish(context.step.key, summary, files)


def _build_report_context(test_set: TestSet) -> ReportContext:
    context, spec = test_set.context, test_set.context.spec
    # Later runs with the same recipe and data share the report.
    provenance = {"first made by": context.folder.title, "source": ", ".join(spec.data.source_uris)}
    provenance |= context.step.needs
    models, results = [], {}
    if test_set.applied:
        provenance["model digest"] = context.step.arguments["digest"]  # as its name may move on
        records = test_set.applied.predictions.items()
        results = {scan: record.result for scan, record in records if not record.refusal}
    else:
        models = [model.name for model in spec.settings.models if model.is_trained]
    return ReportContext(
        spec=spec,
        manifest=test_set.manifest,
        scans=build_scan_rows(test_set.manifest, test_set.records),
        trainings=list(list_trainings(context, models)),
        provenance=collect_provenance() | provenance,
        results=results,
    )
