"""The train step: one model on one fold at one learning rate."""

from hilum.datasets.manifest import Case
from hilum.detection.samples import LabelledScan
from hilum.detection.task import DetectionTask
from hilum.errors import RefusalError
from hilum.models.bundle import FILE_NAME, Bundle, Card, Member
from hilum.models.detection import load_weights
from hilum.pipeline.results import provenance
from hilum.pipeline.summaries import TrainSummary
from hilum.steps.context import Context
from hilum.steps.detection.warm_start import start_file
from hilum.steps.scans import PreparedScans
from hilum.steps.torchrun import StoredCheckpoint, torchrun
from hilum.training.devices import require_device
from hilum.training.loop import Trainer
from hilum.training.world import join_world


def train(context: Context) -> None:
    require_device(context.spec.resources.device, needed=context.step.processes)
    scans = PreparedScans(context)
    training, validation = _cases(context, scans)
    scans.stage(training + validation)
    torchrun(context)


def train_worker(context: Context) -> None:
    """What each process under torchrun runs."""
    spec, fold, rate = context.spec, context.step.arguments["fold"], context.step.arguments["rate"]
    detector = next(m for m in spec.detection.models if m.name == context.step.arguments["model"])
    scans, checkpoint = PreparedScans(context), StoredCheckpoint(context)
    training, validation = _cases(context, scans)
    start = _warm_start(context, detector.name, fold) if detector.start_from else None

    with join_world(spec.resources.device) as world:
        task = DetectionTask(
            detector,
            spec.detection.sampling,
            [LabelledScan(scans.opener(case), case.findings) for case in training],
            [LabelledScan(scans.opener(case), case.findings) for case in validation],
            seed=spec.training.seed,
            tile_megavoxels=spec.resources.tile_megavoxels,
            anchors_mm=start.card.members[0].anchors_mm if start else None,
        )
        if start:
            load_weights(task.network, start.weights[0])
        state = Trainer(task, spec.training, rate, spec.resources, world, checkpoint).run()
    if not world.is_leader:
        return

    history, summary = state.history, TrainSummary(diverged=state.history.diverged)
    (context.output / "history.json").write_text(history.model_dump_json())
    if history.validation_scores:  # the epochs before a divergence are still good
        summary.validation_score = max(history.validation_scores)
        patients, series = _seen(training + validation, start)
        member = Member(
            detector=detector,
            anchors_mm=task.anchors_mm,
            learning_rate=rate,
            validation_cpm=summary.validation_score,
            fold=fold,
            trained_as=context.step.key,
            seen_patients=patients,
            seen_scans=series,
        )
        preprocessing = spec.detection.preprocessing
        card = Card(preprocessing=preprocessing, members=[member], provenance=provenance())
        weights = {name: value.numpy() for name, value in state.best_weights.items()}
        Bundle(card, [weights]).save(context.output / FILE_NAME)
    context.publish(summary)
    checkpoint.discard()


def _warm_start(context: Context, model: str, fold: str) -> Bundle:
    return Bundle.load(context.input("index", start_file(model, fold)))


def _seen(cases: list[Case], start: Bundle | None) -> tuple[list[str], list[str]]:
    """Patients and scans, with those that the first weights had seen."""
    earlier = start.card.members if start else []
    patients = {case.patient for case in cases}.union(*(m.seen_patients for m in earlier))
    scans = {case.id for case in cases}.union(*(m.seen_scans for m in earlier))
    return sorted(patients), sorted(scans)


def _cases(context: Context, scans: PreparedScans) -> tuple[list[Case], list[Case]]:
    fold = context.manifest.fold(context.step.arguments["fold"])
    training, validation = scans.accepted(fold.training), scans.accepted(fold.validation)
    for part, cases in (("training", training), ("validation", validation)):
        if not any(case.nodules for case in cases):
            raise RefusalError(
                f"Every scan with a nodule in the {part} set of {fold.name} is refused. "
                "`hilum status RUN --scans` says why."
            )
    return training, validation
