"""Hilum's side from disk to marks: all that `hilum predict` does once it has read the model."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import measure_cost
from hilum import load_model
from hilum.models.bundle import Bundle
from hilum.spec.loading import load_run
from hilum.tasks.detection.card import DetectionCard, TrainedDetector
from hilum.tasks.detection.nn.fusion import Vote
from hilum.tasks.detection.nn.network import TwoStageDetector
from hilum.tasks.detection.nn.reducers.networks import MultiViewClassifier

ANCHORS_MM = [5, 9, 18]
ORIGIN = {"learning_rate": 0, "validation_score": 0, "fold": "", "trained_as": ""}
ORIGIN |= {"seen": [], "finds_masses": True, "vote": Vote()}


def search(scans, out, source):
    """`source` is a model file, or a job whose final model is made with random weights."""
    model = source
    if source.suffix == ".yaml":
        _untrained(source).save(model := Path(out, "untrained.safetensors"))

    def run(out):
        for scan in load_model(model).predict_to_folder(scans, out).scans:
            if not scan.accepted:
                raise SystemExit(f"{scan.title}: {scan.reason}")

    # In a folder that has their results, the scans would not be searched again.
    with TemporaryDirectory(dir=out) as empty:
        return measure_cost(run, Path(empty)) * (1 / len(scans))


def _untrained(job):
    settings = load_run(job).spec.detection
    spacing_mm = settings.preprocessing.spacing_mm
    two_stage = cache(lambda name: TwoStageDetector(settings.model(name), spacing_mm, ANCHORS_MM))
    members, weights = [], []
    for model in map(settings.model, settings.final_members):
        source = model.candidates_from
        network = MultiViewClassifier(model, two_stage(source)) if source else two_stage(model.name)
        generator = source and settings.model(source)
        members.append(
            TrainedDetector(detector=model, generator=generator, anchors_mm=ANCHORS_MM, **ORIGIN)
        )
        weights.append({name: value.numpy() for name, value in network.state_dict().items()})
    card = DetectionCard(preprocessing=settings.preprocessing, members=members, provenance={})
    return Bundle(card, weights)
