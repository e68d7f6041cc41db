"""What trainings leave behind, and the choice among their rates. None of it needs torch."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from hilum.datasets.manifest import Case
from hilum.errors import HilumError
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.models.card import Card, Lineage, Trained
from hilum.models.parts import join_models
from hilum.models.seen import SeenData, content_id
from hilum.pipeline.summaries import TrainSummary
from hilum.pipeline.sweeps import rank_rates, train_name, trial_name
from hilum.training.history import History, SweepEntry
from hilum.worker.context import Context

HISTORY_FILE = "history.json"


def build_lineage(
    context: Context,
    history: History,
    seen: Sequence[Case],
    builds_on: Sequence[Trained] = (),
    kept_out: Sequence[Case] = (),
) -> Lineage:
    """Describe where the network of this train step comes from."""
    return {
        "learning_rate": context.step.arguments["rate"],
        "validation_score": history.best_score,
        "fold": context.step.arguments["fold"],
        "trained_as": context.step.key,
        "seen": list_seen_data(seen, builds_on, kept_out),
    }


def list_seen_data(
    seen: Sequence[Case], builds_on: Sequence[Trained], kept_out: Sequence[Case]
) -> list[SeenData]:
    """List what a network has seen. Any copies of `kept_out` among `seen` were not trained on."""
    own = SeenData.from_ids(
        patients=(name for case in seen for name in (case.patient, *case.aliases)),
        scans=(case.id for case in seen),
        contents={*map(content_id, seen)} - {*map(content_id, kept_out)},
    )
    inherited = {training.salt: training for member in builds_on for training in member.seen}
    return [*(inherited | {own.salt: own}).values()]


def find_best_rate(context: Context, model: str, fold: str) -> float:
    """Return the learning rate with the best validation score among the full trainings."""
    summaries = {
        rate: TrainSummary.model_validate(context.load_result(name).summary)
        for rate in context.spec.training.learning_rates
        if (name := train_name(model, fold, rate)) in context.step.needs
    }
    if not (rates := rank_rates(summaries)):
        raise HilumError(
            "The loss diverged at every learning rate. Lower training.learningRates.", "Diverged"
        )
    return rates[0]


def load_best_bundle(context: Context, model: str, fold: str) -> Bundle[Card]:
    step = train_name(model, fold, find_best_rate(context, model, fold))
    bundle = Bundle.load(context.input(step, FILE_NAME))
    for member in bundle.card.members:  # an earlier run may have had another name for this fold
        member.fold = fold
    return bundle


def join_best(context: Context) -> Bundle[Card]:
    """Join the best training of each final member in each fold into one model."""
    folds, names = context.manifest.folds, context.spec.settings.final_members
    parts = [load_best_bundle(context, name, fold.name) for fold in folds for name in names]
    return join_models([part.of(context.task.card) for part in parts])


def list_trainings(context: Context, models: Iterable[str]) -> Iterator[SweepEntry]:
    """Yield, for each model and fold, any trials and then the full trainings."""
    rates = context.spec.training.learning_rates
    for model, fold in product(models, (fold.name for fold in context.manifest.folds)):
        chosen = train_name(model, fold, find_best_rate(context, model, fold))
        for name_of, rate in product((trial_name, train_name), rates):
            if (name := name_of(model, fold, rate)) in context.step.needs:
                history = History.model_validate_json(
                    context.input(name, HISTORY_FILE).read_bytes()
                )
                yield SweepEntry(model, fold, rate, name == chosen, history, name_of is trial_name)
