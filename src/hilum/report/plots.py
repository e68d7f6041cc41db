"""Figures as SVG, which a page holds as data URIs."""

import base64
import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from hilum.scoring.bootstrap import percentile_interval
from hilum.scoring.breakdown import Breakdown
from hilum.scoring.froc import OPERATING_POINTS, POINT_NAMES, Froc
from hilum.training.history import History

CURVE_RATES = np.geomspace(OPERATING_POINTS[0], OPERATING_POINTS[-1], 193)
LONGEST_NAME = 25


class Plot(str):
    """A figure's data URI."""

    __slots__ = ()

    @property
    def svg(self) -> bytes:
        return base64.b64decode(self.partition(",")[2])


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def plot_froc(curves: Mapping[str, Froc], final: str, *, with_band: bool) -> Plot:
    """Plot the curves. The one named `final` is bold, and may have its 95% interval as a band."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, froc in curves.items():
        label, width = f"{name} (CPM {froc.cpm():.3f})", 2.2 if name == final else 1.2
        (line,) = axes.plot(CURVE_RATES, froc.sensitivity(CURVE_RATES), label=label, lw=width)
        axes.plot(OPERATING_POINTS, froc.sensitivity(OPERATING_POINTS), ".", c=line.get_color())
        if name == final and with_band:
            low, high = percentile_interval(froc.resampled(CURVE_RATES))
            axes.fill_between(CURVE_RATES, low, high, color=line.get_color(), alpha=0.15, lw=0)
    axes.set(
        xscale="log", ylim=(-0.02, 1.02), xlabel="False positives per scan", ylabel="Sensitivity"
    )
    axes.set_xticks(OPERATING_POINTS, POINT_NAMES)
    axes.minorticks_off()
    axes.legend(loc="lower right" if curves[final].cpm() > 0.4 else "upper left", frameon=False)
    return encode_figure(figure)


def plot_training(histories: Sequence[tuple[str, History]], score_name: str) -> Plot:
    """Plot the loss and the validation score, with one colour for each label."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2)
    labels = list(dict.fromkeys(label for label, _ in histories))
    lines = {}
    for label, history in histories:
        colour, scores = f"C{labels.index(label)}", history.validation_scores
        totals = [sum(record.parts.values()) for record in history.losses]
        steps = [record.step for record in history.losses]
        loss_axes.plot(steps, totals, "o" if len(steps) == 1 else "-", c=colour, lw=1)
        (lines[label],) = score_axes.plot(range(1, len(scores) + 1), scores, "o-", c=colour, ms=4)
    loss_axes.set(xlabel="Step", ylabel="Training loss", yscale="log")
    loss_axes.set_xlim(left=0)
    loss_axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    loss_axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    loss_axes.yaxis.set_major_formatter("{x:g}")
    loss_axes.minorticks_off()
    score_axes.set(xlabel="Epoch", ylabel=f"Validation {score_name}", ylim=(-0.03, 1.03))
    score_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    score_axes.legend(lines.values(), lines.keys(), frameon=False)
    return encode_figure(figure)


def plot_groups(breakdown: Breakdown) -> Plot | None:
    """Draw a forest plot of the groups that are large enough to compare, if there are any."""
    rows = [
        (f"{_shorten(column)}: {_shorten(group.name)}", group)
        for column, groups in breakdown.columns.items()
        for group in groups
        if group.is_compared
    ]
    if not rows:
        return None
    figure = Figure(figsize=(9, 0.8 + 0.24 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(breakdown.measures), sharey=True, squeeze=False)[0]
    for place, (axes, measure) in enumerate(zip(panels, breakdown.measures, strict=True)):
        axes.axvline(breakdown.whole.scores[place].value, c="grey", ls=":", lw=1)
        for row, (_, group) in enumerate(rows):
            if (score := group.scores[place]).others is not None:
                colour = "C3" if score.is_weak else "C0"
                axes.plot(score.value, row, "s" if score.is_weak else "o", c=colour, ms=5)
                axes.plot(score.interval or [], [row] * len(score.interval or []), c=colour)
        axes.set_xlabel(textwrap.fill(measure.metric.heading, 20))
    labels = [f"{label} ({group.patients})" for label, group in rows]
    panels[0].set_yticks(range(len(rows)), labels, parse_math=False)  # a name may have $ in it
    panels[0].set(ylim=(len(rows) - 0.5, -0.5))
    return encode_figure(figure)


def _shorten(name: str) -> str:
    """Cut out the middle of a long name, as names that begin alike often end differently."""
    kept = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[:kept]}…{name[-kept:]}"


def encode_figure(figure: Figure) -> Plot:
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    # The text stays editable, and the same figure gives the same bytes.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hilum"}), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing"
        )  # the viewer's own fonts draw the text
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
