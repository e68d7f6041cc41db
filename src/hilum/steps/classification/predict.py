"""Applying a classification model to images outside any run."""

import posixpath
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from hilum.classification.heat_maps import fused_heat
from hilum.datasets.discovery import local_files
from hilum.datasets.manifest import Case
from hilum.datasets.unlabelled_images import cases_at
from hilum.errors import RefusalError
from hilum.imaging.blanking import blanked
from hilum.imaging.graph_cut import METHODS
from hilum.imaging.slices import Slices
from hilum.imaging.slicing import make_slices
from hilum.models.bundle import Bundle, Card
from hilum.models.cards.classification import ClassificationCard
from hilum.report.overlays import overlay
from hilum.settings import read_settings
from hilum.steps.answers import Answer
from hilum.steps.classification.answer import LoadedClassifier
from hilum.steps.classification.collect import write_predictions
from hilum.steps.classification.shared import slice_path
from hilum.steps.predict import Predicted, Prediction, Request
from hilum.store import Store
from hilum.telemetry import progress
from hilum.training.devices import require_device

HEAT_FOLDER = "heat-maps"


class Classified(Prediction):
    label: str | None = None
    probabilities: dict[str, float] = {}  # for a volume, the mean over its slices


def predict(model: Bundle[Card], request: Request) -> Predicted:
    classifier = LoadedClassifier(model, require_device(request.device))
    cases = [found for uri in request.inputs for found in cases_at(uri, request.out)]
    classes = classifier.card.classes
    predictions: list[Prediction] = []
    answers: list[tuple[str, Answer]] = []
    for given, source, case in cases:
        path = posixpath.join(given, case.id)
        prediction = Classified(id=path, title=path)
        predictions.append(prediction)
        try:
            names, slices, notes = _slices(source, case, classifier.card)
            answer, slices = classifier.answer(slices)
        except RefusalError as refusal:
            prediction.accepted, prediction.reason = False, str(refusal)
            continue
        answers.append((path, answer))
        called = int(np.argmax(answer.mean))
        prediction.label, prediction.result = classes[called], answer.result
        prediction.probabilities = dict(zip(classes, answer.mean, strict=True))
        prediction.notes = notes + answer.notes
        if request.heat_maps:
            files = [_heat_file(request, given, slice_path(case, name)) for name in names]
            _draw_heat(classifier, slices, called, files)
        progress("classifying", len(predictions), len(cases))

    if not answers:
        return Predicted(predictions, {})
    table = {"predictions": write_predictions(request.out, classes, answers)}
    heat_maps = {"heat_maps": request.out / HEAT_FOLDER} if request.heat_maps else {}
    return Predicted(predictions, table | heat_maps)


def _slices(
    source: Store, case: Case, card: ClassificationCard
) -> tuple[list[str], Slices, list[str]]:
    """With their names, and notes."""
    if case.refusal:
        raise RefusalError(case.refusal)
    with local_files(source, case, read_settings().scratch) as paths:
        names, slices = make_slices(*case.image_and_mask(paths), card.preprocessing)
    masker = METHODS.get(card.preprocessing.lung_mask or "")
    return names, *(blanked(slices, masker, card.preprocessing) if masker else (slices, []))


def _draw_heat(classifier: LoadedClassifier, slices: Slices, label: int, files: list[Path]) -> None:
    for file, pixels, image in zip(files, slices.pixels, classifier.images(slices), strict=True):
        wanted = torch.tensor([label], device=image.device)
        heat = fused_heat(classifier.models, image[None], wanted)[0].cpu().numpy()
        file.parent.mkdir(parents=True, exist_ok=True)
        overlay(pixels, heat).save(file)


def _heat_file(request: Request, given: str, name: str) -> Path:
    """Below its input's own path, where several inputs might hold the same name."""
    path = PurePosixPath(given if len(request.inputs) > 1 else "", f"{name}.png")
    return request.out.joinpath(HEAT_FOLDER, *(p for p in path.parts if p.strip("/.")))
