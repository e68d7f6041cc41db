"""The ensemble step: merge the members' marks, and publish the members as one model."""

from hilum.detection.clustering import weighted_box_clustering
from hilum.models.bundle import FILE_NAME, Bundle, Score
from hilum.pipeline.results import provenance
from hilum.scoring.froc import score
from hilum.scoring.matching import match
from hilum.steps.context import Context
from hilum.steps.detection import shared


def ensemble(context: Context) -> None:
    names, folds = context.spec.detection.final_members, context.manifest.folds
    members = [shared.pooled_marks(context, name, "detections.csv") for name in names]
    merged = {
        scan: weighted_box_clustering([marks.get(scan, shared.NO_MARKS) for marks in members])
        for scan in shared.tested_scans(context)
    }
    shared.save_marks(context, "detections.csv", merged)

    pooled = score([match(*pair) for pair in shared.with_findings(context, merged)])
    label = Score(
        cpm=pooled.cpm,
        cpm_ci=pooled.cpm_ci,
        is_estimate=len(folds) > 1,
        caveat=context.spec.data.caveat,
    )
    parts = [
        shared.trained_bundle(
            context, name, fold.name, shared.chosen_rate(context, name, fold.name)
        )
        for fold in folds
        for name in names
    ]
    Bundle.merge(parts, label, provenance()).save(context.output / FILE_NAME)
    context.publish(label)
