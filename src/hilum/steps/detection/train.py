"""The train step: one model on one fold at one learning rate."""

from hilum.datasets.manifest import Case
from hilum.detection.samples import LabelledScan
from hilum.detection.task import DetectionTask
from hilum.errors import RefusalError
from hilum.models.bundle import FILE_NAME, Bundle, Card, Member
from hilum.pipeline.results import provenance
from hilum.pipeline.summaries import TrainSummary
from hilum.steps.context import Context
from hilum.steps.scans import PreparedScans
from hilum.steps.torchrun import StoredCheckpoint, torchrun
from hilum.training.devices import require_device
from hilum.training.loop import Trainer
from hilum.training.world import join_world


def train(context: Context) -> None:
    resources = context.spec.resources
    require_device(resources.device, needed=resources.processes)
    scans = PreparedScans(context)
    training, validation = _cases(context, scans)
    scans.stage(training + validation)
    torchrun(context)


def train_worker(context: Context) -> None:
    """What each process under torchrun runs."""
    spec, arguments = context.spec, context.step.arguments
    detector = next(model for model in spec.detection.models if model.name == arguments["model"])
    scans = PreparedScans(context)
    training, validation = _cases(context, scans)
    checkpoint = StoredCheckpoint(context)

    with join_world(spec.resources.device) as world:
        task = DetectionTask(
            detector,
            spec.detection.sampling,
            [LabelledScan(scans.opener(case), case.findings) for case in training],
            [LabelledScan(scans.opener(case), case.findings) for case in validation],
            seed=spec.training.seed,
            tile_megavoxels=spec.resources.tile_megavoxels,
        )
        state = Trainer(
            task, spec.training, arguments["rate"], spec.resources, world, checkpoint
        ).run()
    if not world.is_leader:
        return

    history, summary = state.history, TrainSummary(diverged=state.history.diverged)
    (context.output / "history.json").write_text(history.model_dump_json())
    if not history.diverged:
        summary.best_epoch = history.best_epoch
        summary.validation_score = max(history.validation_scores)
        member = Member(
            detector=detector,
            anchors_mm=task.anchors_mm,
            learning_rate=arguments["rate"],
            validation_cpm=summary.validation_score,
            trained_as=context.step.key,
        )
        card = Card(
            preprocessing=spec.detection.preprocessing,
            members=[member],
            seen_patients=sorted({case.patient for case in training + validation}),
            seen_scans=sorted(case.id for case in training + validation),
            provenance=provenance(),
        )
        weights = {name: value.numpy() for name, value in state.best_weights.items()}
        Bundle(card, [weights]).save(context.output / FILE_NAME)
    context.publish(summary)
    checkpoint.discard()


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
