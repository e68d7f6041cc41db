"""A classifier's ROC curves and its reliability plot."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from hilum.report.plots import encode_figure
from hilum.scoring.classes import ClassPredictions, Reliability, roc_curve


def plot_roc(levels: Mapping[str, ClassPredictions], classes: Sequence[str]) -> str:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, (title, predictions) in zip(
        figure.subplots(1, len(levels)), levels.items(), strict=True
    ):
        axes.plot([0, 1], [0, 1], ":", c="grey", lw=1)
        lines = []
        for label in range(len(classes)):
            curve = roc_curve(predictions.probabilities[:, label], predictions.truth == label)
            lines += axes.plot(*curve)
        axes.set(title=title, xlabel="1 – specificity", ylabel="Sensitivity")
        for text in axes.legend(lines, classes, loc="lower right", frameon=False).get_texts():
            text.set_parse_math(False)  # a class may have $ in its name
    return encode_figure(figure)


def plot_reliability(reliability: Reliability) -> str:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    curve, counts = figure.subplots(1, 2, sharex=True)
    curve.plot([0, 1], [0, 1], ":", c="grey", lw=1)
    curve.plot(reliability.confidence, reliability.accuracy, "o-")
    curve.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
    counts.bar_label(counts.bar(reliability.confidence, reliability.counts, width=0.04))
    counts.set(xlabel="Probability of the predicted class", ylabel="Predictions")
    return encode_figure(figure)
