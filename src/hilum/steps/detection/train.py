"""The train step of a detection run."""

from functools import partial

from hilum.datasets.manifest import Case
from hilum.datasets.splits import lack_of_nodules
from hilum.detection.samples import LabelledScan
from hilum.detection.task import DetectionTask
from hilum.imaging.prepared import PreparedScan
from hilum.models.cards.detection import DetectionCard, Member
from hilum.pipeline.results import provenance
from hilum.spec.detection import Detection
from hilum.steps.context import Context
from hilum.steps.lung_model import lung_members
from hilum.steps.scans import PreparedScans
from hilum.steps.sweeps import origin
from hilum.steps.train import fit, fitting_cases, launch
from hilum.steps.warm_start import warm_start
from hilum.training.devices import load_weights
from hilum.training.history import History


def train(context: Context) -> None:
    launch(context, lack_of_nodules)


def train_worker(context: Context) -> None:
    settings, arguments = context.spec.block(Detection), context.step.arguments
    detector = next(model for model in settings.models if model.name == arguments["model"])
    training, validation = fitting_cases(context)
    start = warm_start(context, detector, DetectionCard)

    task = DetectionTask(
        detector,
        settings.sampling,
        [_labelled(context, case) for case in training],
        [_labelled(context, case) for case in validation],
        seed=context.spec.training.seed,
        tile_megavoxels=context.spec.resources.tile_megavoxels,
        anchors_mm=start.card.members[0].anchors_mm if start else None,
    )
    if start:
        load_weights(task.network, start.weights[0])

    def card_for(history: History) -> DetectionCard:
        builds_on = [*lung_members(context), *(start.card.members if start else [])]
        facts = origin(context, history, training + validation, builds_on)
        member = Member(detector=detector, anchors_mm=task.anchors_mm, **facts)
        return DetectionCard(
            preprocessing=settings.preprocessing, members=[member], provenance=provenance()
        )

    fit(context, task, card_for)


def _labelled(context: Context, case: Case) -> LabelledScan:
    folder = PreparedScans(context).staged(case)
    return LabelledScan(partial(PreparedScan.open, folder), case.findings)
