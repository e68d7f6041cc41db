"""The ensemble step: publish the trained networks of all folds as one model, with its score."""

from hilum.evaluation.test_set import TestSet
from hilum.models.bundle import FILE_NAME
from hilum.models.card import Score
from hilum.models.parts import attach_lung_model
from hilum.models.training_range import TrainingRange
from hilum.pipeline.results import collect_provenance
from hilum.worker.context import Context
from hilum.worker.lung_model import load_lung_model


def ensemble(context: Context) -> None:
    evaluation, manifest = context.task.evaluation, context.manifest
    bundle, results = evaluation.final_model(context)
    value, interval = evaluation.headline(TestSet(context), results)
    score = Score(
        name=context.task.plan.METRIC.key,
        value=value,
        interval=interval,
        is_estimate=len(manifest.folds) > 1,
        partial=manifest.partial,
        caveat=context.spec.caveat,
    )
    bundle.card.score, bundle.card.provenance = score, collect_provenance()
    seen = {scan for fold in manifest.folds for scan in (*fold.training, *fold.validation)}
    bundle.card.training_range = TrainingRange.from_records(context.records[scan] for scan in seen)
    if lungs := load_lung_model(context):
        bundle = attach_lung_model(bundle, lungs)
    bundle.save(context.output / FILE_NAME)
    context.publish(score)
