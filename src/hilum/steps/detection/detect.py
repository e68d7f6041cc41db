"""The detect step: pick a fold's best learning rate on validation, then search its test scans."""

from hilum.detection.inference import detect as search
from hilum.errors import HilumError
from hilum.models.detection import networks_of
from hilum.pipeline.detection import train_name
from hilum.pipeline.summaries import TrainSummary
from hilum.steps.context import Context
from hilum.steps.detection.shared import DetectSummary, save_marks, trained_bundle
from hilum.steps.scans import PreparedScans
from hilum.telemetry import progress
from hilum.training.devices import require_device


def detect(context: Context) -> None:
    model, fold = context.step.arguments["model"], context.step.arguments["fold"]
    rate = _best_rate(context, model, fold)
    bundle = trained_bundle(context, model, fold, rate)
    (network,) = networks_of(bundle, require_device(context.spec.resources.device))

    scans, found = PreparedScans(context), {}
    cases = scans.accepted(context.manifest.fold(fold).test)
    for case in cases:
        with scans.borrowed(case.id) as scan:
            found[case.id] = search(network, scan, context.spec.resources.tile_megavoxels)
        progress("searching", len(found), len(cases))

    save_marks(context, "detections.csv", {scan: found[scan].marks for scan in found})
    save_marks(context, "proposals.csv", {scan: found[scan].proposals for scan in found})
    save_marks(context, "candidates.csv", {scan: found[scan].candidates for scan in found})
    context.publish(DetectSummary(learning_rate=rate))


def _best_rate(context: Context, model: str, fold: str) -> float:
    scores = {}
    for rate in sorted(context.spec.training.learning_rates, reverse=True):
        summary = TrainSummary.model_validate(
            context.result_of(train_name(model, fold, rate)).summary
        )
        if summary.validation_score is not None:
            scores[rate] = summary.validation_score
    if not scores:
        raise HilumError(
            "The loss diverged at every learning rate. Lower training.learningRates.", "Diverged"
        )
    return max(scores, key=lambda rate: scores[rate])
