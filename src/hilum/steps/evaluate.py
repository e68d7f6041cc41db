"""The evaluate step: score the run's models on its test scans, and write the report."""

import json
import shutil
from dataclasses import replace
from typing import Any

from hilum.errors import pluralise
from hilum.evaluation.error_analysis import analyse_errors, list_groups, summarise_weaknesses
from hilum.evaluation.methods import METHODS_FILE, write_methods
from hilum.evaluation.test_set import TestSet
from hilum.models.bundle import FILE_NAME
from hilum.pipeline.results import collect_provenance
from hilum.pipeline.summaries import EvaluateSummary
from hilum.report.cohort_table import build_cohort_table
from hilum.report.context import ReportContext
from hilum.report.full_spec import write_full_spec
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
        page, metrics = _score(test_set, run)
    else:
        page = render_report(TEMPLATES / "predictions.html", run, "")
    texts = {
        "report.html": page,
        "cohort.csv": run.cohort.to_csv(),
        "full-spec.yaml": run.full_spec,
    }
    for name, text in texts.items():
        (context.output / name).write_text(text, encoding="utf-8")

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


def _score(test_set: TestSet, run: ReportContext) -> tuple[str, dict[str, Any]]:
    """Return the report and the metrics, and write the tables and the methods paragraph."""
    with pause_garbage_collection():
        reporter = test_set.task.reporter
    context, results = test_set.context, test_set.load_results()
    scans = test_set.evaluation.score_scans(test_set, results[test_set.final_model])
    breakdown = analyse_errors(test_set, scans, list_groups(test_set))
    methods = write_methods(test_set, run.trainings, scans, breakdown)
    refused = sum(one.is_refused for one in scans.values())
    run = replace(run, breakdown=breakdown, methods=methods, refused_test_scans=refused)
    page, metrics = reporter.report(test_set, results, run)
    metrics |= {
        "final_model": test_set.final_model,
        "folds": len(test_set.manifest.folds),
        "partial": test_set.manifest.partial,
        "caveat": context.spec.caveat,
        "weak_groups": summarise_weaknesses(breakdown),
    }
    (context.output / "metrics.json").write_text(json.dumps(metrics, indent=1))
    (context.output / METHODS_FILE).write_text(f"{methods}\n", encoding="utf-8")
    return page, metrics


def _build_report_context(test_set: TestSet) -> ReportContext:
    context, spec = test_set.context, test_set.context.spec
    # Later runs with the same name, recipe and data share the report.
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
        name=context.folder.name,
        spec=spec,
        manifest=test_set.manifest,
        scans=build_scan_rows(test_set.manifest, test_set.records),
        cohort=build_cohort_table(test_set.manifest, test_set.records, list_groups(test_set)),
        trainings=list(list_trainings(context, models)),
        provenance=collect_provenance() | provenance,
        full_spec=write_full_spec(context.folder.run().model_copy(update={"spec": spec})),
        figures=context.output / "figures",
        results=results,
    )
