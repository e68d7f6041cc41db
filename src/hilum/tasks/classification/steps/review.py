"""The review step: one page with every member's heat maps."""

import numpy as np

from hilum.pipeline.summaries import ReviewSummary
from hilum.spec.classification import Classification
from hilum.tasks.classification.explanation import Explanation
from hilum.tasks.classification.plan import explain_name
from hilum.tasks.classification.review_page import Panel, render
from hilum.tasks.classification.slice_index import EXPLANATION_FILE, HEAT_FILE, list_slices
from hilum.worker.context import Context

PAGE = "review.html"


def review(context: Context) -> None:
    folds = [fold.name for fold in context.manifest.folds]
    models = context.spec.block(Classification).final_members
    panels = [_panel(context, model, fold) for fold in folds for model in models]
    patients = {
        one.name: one.case.patient for one in list_slices(context, [*context.manifest.cases])
    }
    page = render(
        context.folder.run(), panels, patients, context.folder.spec_uri, context.store.uri
    )
    (context.output / PAGE).write_text(page, encoding="utf-8")

    files = context.results.upload(context.step.key, context.output)
    layers = {panel.model: list(panel.explanation.layers) for panel in panels}
    summary = ReviewSummary(page=files.key(PAGE), folds=folds, layers=layers)
    context.results.publish(context.step.key, summary, files)


def _panel(context: Context, model: str, fold: str) -> Panel:
    step = explain_name(model, fold)
    explanation = Explanation.model_validate_json(
        context.input(step, EXPLANATION_FILE).read_bytes()
    )
    return Panel(model, fold, explanation, np.load(context.input(step, HEAT_FILE)))
