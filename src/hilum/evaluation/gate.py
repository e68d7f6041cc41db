"""The promotion gate, as a pure function of its settings and the scores."""

from typing import Any, NamedTuple

from hilum.errors import pluralise
from hilum.pipeline.summaries import PromotionReason
from hilum.runs.headline import find_headline_metric, format_headline
from hilum.scoring.bootstrap import FEWEST_PATIENTS
from hilum.scoring.paired import FEWEST_DIFFERING, Comparison
from hilum.spec.promotion import Promotion


class GateDecision(NamedTuple):
    reason: PromotionReason
    why: str

    @property
    def passes(self) -> bool:
        return self.reason in ("FirstModel", "GatePassed")


def apply_gate(
    gate: Promotion, metrics: dict[str, Any], comparison: Comparison | None, *, is_first: bool
) -> GateDecision:
    """Decide on a promotion. `comparison` is None if no test patient is new to both models."""
    metric = find_headline_metric(metrics)
    if metrics[metric.key] < gate.min_score:
        return GateDecision(
            "LowScore", f"{format_headline(metrics)} is below minScore, {gate.min_score:g}."
        )
    if is_first:
        return GateDecision(
            "FirstModel", f"It had no model, and this one has {format_headline(metrics)}."
        )

    by_interval = gate.judge_by == "interval"
    needed = max(gate.min_patients, FEWEST_PATIENTS) if by_interval else gate.min_patients
    if comparison is None or comparison.groups < needed:
        count = comparison.groups if comparison else 0
        patients = metric.counted.format(pluralise(count, "test patient"))
        return GateDecision(
            "TooFewPatients",
            f"{patients} {'is' if count == 1 else 'are'} new to both models, "
            f"and the gate needs {needed}. "
            "Add patients, or split as the current model's run did.",
        )

    figures = comparison.in_words(a="the current model", b="the new model")
    figures = figures[0].upper() + figures[1:]
    least, judged = comparison.difference, "a gain"
    if by_interval and comparison.interval:
        least, judged = comparison.interval[0], "the whole interval"
    why = f"{figures} The gate needs {judged} above {gate.min_gain:+g}."
    if by_interval and comparison.differing < FEWEST_DIFFERING:
        # Resampling shows no loss that none of these patients met. By the rule of three, up to
        # 3 in as many others could, which also keeps resamples that all agree from passing.
        least = min(least - 3 / comparison.groups, 0)
        lowered = "its lower end" if comparison.interval else "the gain"
        why += f" With only {comparison.differing} that differ, {lowered} counts as {least:+.3f}."
    return GateDecision("GatePassed" if least > gate.min_gain else "GateFailed", why)
