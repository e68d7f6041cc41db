"""Hilum's side from disk to marks: all that `hilum predict` does once it has read the model."""

from benchmarks.speed.measuring import cost_of
from hilum.detection.network import TwoStage
from hilum.models.bundle import Bundle
from hilum.models.cards.detection import DetectionCard, Member
from hilum.spec.loading import load_run
from hilum.steps.detection.predict import predict
from hilum.steps.predict import Request
from hilum.telemetry import logging_to_stderr


def search(scans, out, source):
    """`source` is a model file, or a job whose first detector is taken with random weights."""
    model = _untrained(source) if source.suffix == ".yaml" else Bundle.load(source)

    def run():
        for scan in predict(model, Request(list(map(str, scans)), out, "cpu")).scans:
            if not scan.accepted:
                raise SystemExit(f"{scan.title}: {scan.reason}")

    with logging_to_stderr(as_json=False):
        return cost_of(run) * (1 / len(scans))


def _untrained(job):
    settings, anchors_mm = load_run(job).spec.detection, [5, 9, 18]
    network = TwoStage(settings.models[0], settings.preprocessing.spacing_mm, anchors_mm)
    member = Member(
        detector=settings.models[0],
        anchors_mm=anchors_mm,
        learning_rate=0,
        validation_score=0,
        fold="",
        trained_as="",
        seen_patients=[],
        seen_scans=[],
    )
    card = DetectionCard(preprocessing=settings.preprocessing, members=[member], provenance={})
    return Bundle(card, [{name: value.numpy() for name, value in network.state_dict().items()}])
