"""The evaluate step: score every model on the pooled test scans, and write the report."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from hilum.imaging.geometry import Marks
from hilum.models.bundle import FILE_NAME
from hilum.pipeline.detection import train_name
from hilum.pipeline.results import provenance
from hilum.pipeline.summaries import EvaluateSummary
from hilum.report.detection import Evaluation, ScoredModel, Training, render
from hilum.report.scan_table import scan_rows
from hilum.scoring.candidates import score_candidates
from hilum.scoring.froc import score
from hilum.scoring.matching import ScanOutcome, match
from hilum.spec.detection import ENSEMBLE
from hilum.steps.context import Context
from hilum.steps.detection import shared
from hilum.steps.scans import PreparedScans
from hilum.training.history import History


def evaluate(context: Context) -> None:
    spec, scans = context.spec, PreparedScans(context)
    models = {model.name: _scored_model(context, model.name) for model in spec.detection.models}
    if spec.detection.ensemble:
        outcomes = _outcomes(context, shared.load_marks(context, "ensemble", "detections.csv"))
        models[ENSEMBLE] = ScoredModel(outcomes, score(list(outcomes.values())))

    # Later runs with the same recipe and data share this report.
    origin = {
        "first made by": f"{context.folder.name}/{context.folder.id}",
        "source": spec.data.source,
    }
    evaluation = Evaluation(
        spec=spec,
        models=models,
        final=ENSEMBLE if spec.detection.ensemble else spec.detection.models[0].name,
        trainings=list(_trainings(context)),
        manifest=context.manifest,
        scans=scan_rows(context.manifest, context.records),
        provenance=provenance() | origin | context.step.needs,
    )
    metrics = _metrics(evaluation)
    (context.output / "metrics.json").write_text(json.dumps(metrics, indent=1))
    (context.output / "report.html").write_text(
        render(evaluation, scans.borrowed), encoding="utf-8"
    )

    files = context.results.upload(context.step.key, context.output)
    model = context.result_of("ensemble").files.key(FILE_NAME)
    summary = EvaluateSummary(model=model, report=files.key("report.html"), metrics=metrics)
    context.results.publish(context.step.key, summary, files)


def _outcomes(context: Context, marks: Mapping[str, Marks]) -> dict[str, ScanOutcome]:
    outcomes = (match(*pair) for pair in shared.with_findings(context, marks))
    return dict(zip(shared.tested_scans(context), outcomes, strict=True))


def _scored_model(context: Context, name: str) -> ScoredModel:
    outcomes = _outcomes(context, shared.pooled_marks(context, name, "detections.csv"))
    proposals = _outcomes(context, shared.pooled_marks(context, name, "proposals.csv"))
    candidates = shared.pooled_marks(context, name, "candidates.csv")
    return ScoredModel(
        outcomes,
        score(list(outcomes.values())),
        proposals=score(list(proposals.values())),
        candidates=score_candidates(shared.with_findings(context, candidates)),
    )


def _trainings(context: Context) -> Iterator[Training]:
    for model in context.spec.detection.models:
        for fold in context.manifest.folds:
            chosen = shared.chosen_rate(context, model.name, fold.name)
            for rate in context.spec.training.learning_rates:
                path = context.input(train_name(model.name, fold.name, rate), "history.json")
                history = History.model_validate_json(path.read_bytes())
                yield Training(model.name, fold.name, rate, rate == chosen, history)


def _metrics(evaluation: Evaluation) -> dict[str, Any]:
    """The final model's figures, with a few of each model's below `models`."""
    models = {
        name: model.score.model_dump(include={"cpm", "cpm_ci", "sensitivity"})
        | ({"proposal_cpm": model.proposals.cpm} if model.proposals else {})
        | ({"candidates": model.candidates.model_dump()} if model.candidates else {})
        for name, model in evaluation.models.items()
    }
    return evaluation.models[evaluation.final].score.model_dump() | {
        "final_model": evaluation.final,
        "folds": len(evaluation.manifest.folds),
        "refused_test_scans": evaluation.refused_test_scans,
        "caveat": evaluation.spec.data.caveat,
        "models": models,
    }
