"""A run's report, as one HTML file."""

import io
from pathlib import Path

from ruamel.yaml import YAML

from hilum.report.context import ReportContext
from hilum.report.templating import render_page


def render_report(
    template: Path, run: ReportContext, validation_score: str, **values: object
) -> str:
    """Fill in a template that extends report.html. `validation_score` names the epochs' score."""
    spec_yaml = io.StringIO()
    YAML().dump(run.spec.recipe(), spec_yaml)
    return render_page(
        template,
        run=run,
        folds=len(run.manifest.folds),
        validation_score=validation_score,
        training_plots=_plot_trainings(run, validation_score) if run.trainings else {},
        spec_yaml=spec_yaml.getvalue(),
        **values,
    )


def _plot_trainings(run: ReportContext, validation_score: str) -> dict[str, str]:
    from hilum.report.plots import plot_training  # matplotlib is slow to import

    return {
        model: plot_training(
            [
                (f"rate {t.rate:g}, trial" if t.is_trial else f"rate {t.rate:g}", t.history)
                for t in run.trainings
                if t.model == model
            ],
            validation_score,
        )
        for model in dict.fromkeys(training.model for training in run.trainings)
    }
