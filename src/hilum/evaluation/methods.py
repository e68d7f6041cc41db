"""A paper's methods paragraph, from what a run really did and not from what it could have done."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hilum import __version__
from hilum.datasets.manifest import Case
from hilum.errors import pluralise
from hilum.evaluation.test_set import TestSet
from hilum.scoring.bootstrap import FEWEST_PATIENTS, RESAMPLES
from hilum.scoring.breakdown import FALSE_ALARM_RATE, Breakdown
from hilum.scoring.comparison import ScoredScan
from hilum.scoring.wording import format_range, join_words
from hilum.spec import classification, segmentation
from hilum.spec.lung_masks import GRAPH_CUT, THRESHOLD, LungMasking
from hilum.spec.models import ModelSpec
from hilum.training.history import SweepEntry

METHODS_FILE = "methods.txt"
LUNG_MASKS = {THRESHOLD: "thresholding", GRAPH_CUT: "a graph cut"}

SliceAugmentation = classification.Augmentation | segmentation.Augmentation


def write_methods(
    test_set: TestSet,
    trainings: Sequence[SweepEntry],
    scans: Mapping[str, ScoredScan],
    breakdown: Breakdown,
) -> str:
    reporter = test_set.task.reporter
    if test_set.applied:
        made = [*_describe_application(test_set, scans)]
    else:
        made = [
            *_describe_split(test_set),
            *reporter.describe_models(test_set, trainings),
            *_describe_training(test_set, trainings),
            *reporter.describe_final_model(test_set),
        ]
    sentences = [
        *made,
        *reporter.describe_scoring(test_set),
        *_describe_statistics(scans, breakdown),
        f"The work was done with Hilum {__version__}.",
        test_set.context.spec.caveat,
    ]
    return " ".join(filter(None, sentences))


def describe_lung_mask(settings: LungMasking) -> str:
    """Name a lung mask, for a task's own sentence."""
    method = LUNG_MASKS.get(settings.lung_mask or "", "a segmentation model")
    radii_mm = {"closed": settings.lung_closing_mm, "dilated": settings.lung_margin_mm}
    steps = [f"{verb} by {radius_mm:g} mm" for verb, radius_mm in radii_mm.items() if radius_mm]
    return f"a lung mask from {method}" + (f" ({join_words(steps)})" if steps else "")


def describe_augmentation(settings: SliceAugmentation) -> Iterator[str]:
    kinds = {
        "mirroring": settings.mirror,
        f"rotation by up to {settings.rotation_degrees:g}°": settings.rotation_degrees,
        "scaling": settings.zoom,
        "shifts": settings.zoom,
        "intensity changes": settings.intensity,
    }
    if used := [kind for kind, is_used in kinds.items() if is_used]:
        yield f"Training slices were augmented by random {join_words(used)}."


def _count(cases: Iterable[Case]) -> str:
    patients = [case.patient for case in cases]
    return f"{pluralise(len(patients), 'scan')} of {pluralise(len({*patients}), 'patient')}"


def _list_accepted(test_set: TestSet, scans: Iterable[str]) -> list[Case]:
    return [test_set.manifest.cases[s] for s in scans if not test_set.records[s].refusal]


def _describe_application(test_set: TestSet, scans: Mapping[str, ScoredScan]) -> Iterator[str]:
    manifest, digest = test_set.manifest, test_set.context.step.arguments["digest"]
    accepted = _list_accepted(test_set, manifest.cases)
    yield f"An existing model (digest {digest[:12]}) was applied to {_count(accepted)}."
    yield from _describe_refusals(test_set)
    yield (
        f"It was scored on {_count(manifest.cases[scan] for scan in scans)}, which had labels and "
        "were not among its recorded training or validation patients."
    )


def _describe_split(test_set: TestSet) -> Iterator[str]:
    manifest = test_set.manifest
    accepted = _list_accepted(test_set, manifest.cases)
    sources = f" from {len(manifest.more_sources) + 1} sources" if manifest.more_sources else ""
    yield f"We used {_count(accepted)}{sources}."
    yield from _describe_refusals(test_set)
    if all(case.patient == case.id for case in accepted):
        yield "Each scan was taken to be of a different patient."
    if (folds := len(manifest.folds) + manifest.folds_left_out) == 1:
        fold = manifest.folds[0]
        parts = {"training": fold.training, "validation": fold.validation, "test": fold.test}
        sets = [f"a {p} set ({_count(_list_accepted(test_set, s))})" for p, s in parts.items()]
        yield f"The data were split by patient into {join_words(sets)}."
        return
    yield (
        f"The data were split by patient for {folds}-fold cross-validation, in which each fold "
        "kept validation patients apart from its training and test patients."
    )
    if manifest.partial:
        tested = _list_accepted(test_set, (case.id for case in test_set.cases))
        yield f"The score comes from only {manifest.partial}, with {_count(tested)} tested."
    else:
        yield "The folds' test results were pooled."


def _describe_refusals(test_set: TestSet) -> Iterator[str]:
    if refused := sum(map(test_set.is_refused, test_set.manifest.cases.values())):
        yield f"{pluralise(refused, 'further scan')} could not be used."


def _describe_training(test_set: TestSet, trainings: Sequence[SweepEntry]) -> Iterator[str]:
    if not trainings:
        return
    spec = test_set.context.spec
    training = spec.training
    optimiser = "AdamW"
    if training.optimiser == "sgd":
        optimiser = f"stochastic gradient descent with Nesterov momentum {training.momentum:g}"
    decay = f", weight decay {training.weight_decay:g}" if training.weight_decay else ""
    warmup = f" with a linear warm-up of {pluralise(training.warmup_steps, 'step')}"
    yield (
        f"Training used {optimiser}{decay}, batches of {training.batch_size} and a cosine "
        f"learning-rate schedule{warmup * bool(training.warmup_steps)}."
    )
    if len(training.learning_rates) > 1:
        has_trials = any(entry.is_trial for entry in trainings)
        trials = f", from trials of {pluralise(training.trial_epochs or 0, 'epoch')}" * has_trials
        count = len(training.learning_rates)
        yield f"Each learning rate was chosen among {count} on the validation patients{trials}."
    chosen = defaultdict(list)
    for entry in trainings:
        if entry.chosen:
            chosen[entry.model].append(entry)
    for name, entries in chosen.items():
        yield _describe_schedule(test_set, spec.settings.model(name), entries)


def _describe_schedule(test_set: TestSet, model: ModelSpec, entries: list[SweepEntry]) -> str:
    """Describe one model's chosen training in each fold, as far as it really went."""
    training, histories = test_set.context.spec.training, [entry.history for entry in entries]
    epochs = [len(history.validation_scores) for history in histories]
    steps = pluralise(model.scale_epoch(training.steps_per_epoch), "step")
    length = f"{format_range(epochs)} epoch{'s' * (max(epochs) > 1)} of {steps}"
    if ended := [h for h, done in zip(histories, epochs, strict=True) if done < training.epochs]:
        causes = sorted({"divergence" if h.diverged else "early stopping" for h in ended})
        length += f" ({training.epochs} planned; ended by {' or '.join(causes)})"
    rates = format_range(entry.rate * getattr(model, "rate_factor", 1) for entry in entries)
    start = ", from the weights of an earlier model," if model.start_from else ""
    sentence = f"“{model.name}” was trained{start} for {length} at a base learning rate of {rates}"
    if max(epochs) == 1:
        return f"{sentence}."
    kept = format_range(history.best_epoch for history in histories)
    by_fold = ", by fold," if " " in kept else ""
    return f"{sentence}, and its weights of epoch {kept}{by_fold} were kept by validation score."


def _describe_statistics(scans: Mapping[str, ScoredScan], breakdown: Breakdown) -> Iterator[str]:
    if refused := sum(one.is_refused for one in scans.values()):
        yield f"{pluralise(refused, 'unusable test scan')} counted as failed."
    if any(score.interval for score in breakdown.whole.scores):
        yield (
            f"The scores' 95% confidence intervals are percentile intervals from {RESAMPLES:,} "
            "bootstrap resamples of the test patients."
        )
    columns = [c for c, groups in breakdown.columns.items() if any(g.is_compared for g in groups)]
    if columns:
        yield (
            f"Each group of at least {FEWEST_PATIENTS} patients by {join_words(columns)} was "
            "compared with the other test scans in a one-sided permutation test over patients, "
            f"with Bonferroni's correction for {pluralise(breakdown.comparisons, 'comparison')} at "
            f"a family-wise level of {FALSE_ALARM_RATE:g}."
        )
