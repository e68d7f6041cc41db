"""What trainings leave behind, and the choice among their rates. None of it needs torch."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hilum.datasets.manifest import Case
from hilum.errors import HilumError
from hilum.models.bundle import FILE_NAME, Bundle, Card, Trained
from hilum.pipeline.shared import train_name
from hilum.pipeline.summaries import TrainSummary
from hilum.steps.context import Context
from hilum.training.history import History, SweepEntry

HISTORY_FILE = "history.json"


def origin(
    context: Context, history: History, seen: Sequence[Case], builds_on: Sequence[Trained] = ()
) -> dict[str, Any]:
    """The fields of `Trained`, for the network of this train step."""
    patients = {case.patient for case in seen}.union(*(m.seen_patients for m in builds_on))
    scans = {case.id for case in seen}.union(*(m.seen_scans for m in builds_on))
    return {
        "learning_rate": context.step.arguments["rate"],
        "validation_score": max(history.validation_scores),
        "fold": context.step.arguments["fold"],
        "trained_as": context.step.key,
        "seen_patients": sorted(patients),
        "seen_scans": sorted(scans),
    }


def best_rate(context: Context, model: str, fold: str) -> float:
    scores = {}
    for rate in sorted(context.spec.training.learning_rates, reverse=True):
        result = context.result_of(train_name(model, fold, rate))
        if (score := TrainSummary.model_validate(result.summary).validation_score) is not None:
            scores[rate] = score
    if not scores:
        raise HilumError(
            "The loss diverged at every learning rate. Lower training.learningRates.", "Diverged"
        )
    return max(scores, key=lambda rate: scores[rate])


def best_bundle(context: Context, model: str, fold: str) -> Bundle[Card]:
    step = train_name(model, fold, best_rate(context, model, fold))
    return Bundle.load(context.input(step, FILE_NAME))


def trainings(context: Context, models: Iterable[str]) -> Iterator[SweepEntry]:
    for model in models:
        for fold in context.manifest.folds:
            chosen = best_rate(context, model, fold.name)
            for rate in context.spec.training.learning_rates:
                path = context.input(train_name(model, fold.name, rate), HISTORY_FILE)
                history = History.model_validate_json(path.read_bytes())
                yield SweepEntry(model, fold.name, rate, rate == chosen, history)
