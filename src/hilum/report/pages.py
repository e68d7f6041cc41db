"""A run's report, as one HTML file."""

from pathlib import Path

from hilum.report.context import ReportContext
from hilum.report.templating import render_page
from hilum.scoring.breakdown import FALSE_ALARM_RATE
from hilum.scoring.comparison import ROUGH_BELOW_GROUPS


def render_report(
    template: Path, run: ReportContext, validation_score: str, **values: object
) -> str:
    """Fill in a template that extends report.html. `validation_score` names the epochs' score.

    Each plot among `values` is also saved as SVG: `roc_plot`, for instance, as roc.svg.
    """
    return render_page(
        template,
        run=run,
        folds=len(run.manifest.folds),
        validation_score=validation_score,
        false_alarm_rate=FALSE_ALARM_RATE,
        rough_below=ROUGH_BELOW_GROUPS,
        **values,
        **(_draw_plots(run, validation_score, values) if run.breakdown else {}),
    )


def _draw_plots(
    run: ReportContext, validation_score: str, values: dict[str, object]
) -> dict[str, object]:
    """Return the plots that all tasks share, and save them with those among `values`."""
    from hilum.report.plots import Plot, plot_groups, plot_training  # matplotlib is slow to import

    trainings = {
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
    groups = run.breakdown and plot_groups(run.breakdown)
    named = values | {"groups": groups} | {f"training-{m}": plot for m, plot in trainings.items()}
    for name, plot in named.items():
        if isinstance(plot, Plot):
            run.figures.mkdir(exist_ok=True)
            (run.figures / f"{name.removesuffix('_plot')}.svg").write_bytes(plot.svg)
    return {"training_plots": trainings, "groups_plot": groups}
