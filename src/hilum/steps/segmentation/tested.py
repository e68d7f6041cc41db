"""A method's Dice on each test scan of a run, for comparing it with another."""

from hilum.scoring.sides import ScoredScan
from hilum.steps.context import Context
from hilum.steps.segmentation import shared


def tested(context: Context, model: str) -> dict[str, ScoredScan]:
    scans = {}
    for scan, measures in shared.measured(context, shared.pooled_overlaps(context)[model]).items():
        case, record = context.manifest.cases[scan], context.records[scan]
        # The reference as it was scored: at the scan's own size, with the run's labels.
        files = {} if record.refusal else context.results[record.key].files.sha256
        scans[scan] = ScoredScan(
            case.patient,
            files.get(shared.REFERENCE_FILE),
            scores={scan: measures["dice"] or 0.0},
            fingerprint=case.image_fingerprint,
            is_refused=bool(record.refusal),
        )
    return scans
