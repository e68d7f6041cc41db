"""Applying a classification model to images outside any run."""

import posixpath
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from hilum.classification.heat_maps import fused_heat
from hilum.classification.samples import BATCH_SIZE, as_images
from hilum.datasets.discovery import local_files
from hilum.datasets.manifest import Case
from hilum.datasets.tables import write_table
from hilum.datasets.unlabelled_images import cases_at
from hilum.errors import RefusalError
from hilum.imaging.blanking import blanked
from hilum.imaging.graph_cut import METHODS
from hilum.imaging.slices import Slices
from hilum.imaging.slicing import make_slices
from hilum.models.bundle import Bundle, Card
from hilum.models.cards.classification import ClassificationCard
from hilum.models.cards.segmentation import unpacked
from hilum.models.classification import classify, fused_models
from hilum.models.segmentation import masker_of
from hilum.report.overlays import overlay
from hilum.settings import read_settings
from hilum.steps.classification.shared import slice_path
from hilum.steps.predict import Predicted, Prediction, Request
from hilum.store import Store
from hilum.telemetry import progress
from hilum.training.devices import require_device

PREDICTIONS_FILE, HEAT_FOLDER = "predictions.csv", "heat-maps"


class Classified(Prediction):
    label: str | None = None
    probabilities: dict[str, float] = {}  # for a volume, the mean over its slices


def predict(model: Bundle[Card], request: Request) -> Predicted:
    (bundle, lungs), device = unpacked(model.of(ClassificationCard)), require_device(request.device)
    cases = [found for uri in request.inputs for found in cases_at(uri, request.out)]
    models, card = fused_models(bundle, device), bundle.card
    masker = masker_of(lungs, device) if lungs else METHODS.get(card.preprocessing.lung_mask or "")
    predictions: list[Prediction] = []
    rows: list[list[object]] = []
    for given, source, case in cases:
        path = posixpath.join(given, case.id)
        prediction = Classified(id=path, title=path)
        predictions.append(prediction)
        try:
            names, slices = _slices(source, case, card)
        except RefusalError as refusal:
            prediction.accepted, prediction.reason = False, str(refusal)
            continue
        if masker:
            slices, prediction.notes = blanked(slices, masker, card.preprocessing)
        images = as_images(slices.pixels, card.channels).to(device)
        shares = torch.cat(
            [classify(models, batch, card.mirror) for batch in images.split(BATCH_SIZE)]
        )
        mean = shares.mean(dim=0).tolist()
        prediction.label = card.classes[np.argmax(mean)]
        prediction.probabilities = dict(zip(card.classes, mean, strict=True))
        prediction.result = f"{prediction.label}, at {max(mean):.3f}"
        rows.append([path, prediction.label, *np.round(mean, 6)])
        if request.heat_maps:
            label = torch.tensor([np.argmax(mean)], device=device)
            for name, pixels, image in zip(names, slices.pixels, images, strict=True):
                heat = fused_heat(models, image[None], label)[0].cpu().numpy()
                file = _heat_file(request, given, slice_path(case, name))
                file.parent.mkdir(parents=True, exist_ok=True)
                overlay(pixels, heat).save(file)
        progress("classifying", len(predictions), len(cases))

    if not rows:
        return Predicted(predictions, {})
    files = {"predictions": request.out / PREDICTIONS_FILE}
    request.out.mkdir(parents=True, exist_ok=True)
    table = write_table(["path", "label", *card.classes], rows)
    files["predictions"].write_text(table, encoding="utf-8")
    heat_maps = {"heat_maps": request.out / HEAT_FOLDER} if request.heat_maps else {}
    return Predicted(predictions, files | heat_maps)


def _slices(source: Store, case: Case, card: ClassificationCard) -> tuple[list[str], Slices]:
    if case.refusal:
        raise RefusalError(case.refusal)
    with local_files(source, case, read_settings().scratch) as paths:
        names, slices = make_slices(*case.image_and_mask(paths), card.preprocessing)
    if (channels := slices.pixels.shape[1]) not in (1, card.channels):
        raise RefusalError(f"it has {channels} channels, and the model takes {card.channels}")
    return names, slices


def _heat_file(request: Request, given: str, name: str) -> Path:
    """Below its input's own path, where several inputs might hold the same name."""
    path = PurePosixPath(given if len(request.inputs) > 1 else "", f"{name}.png")
    return request.out.joinpath(HEAT_FOLDER, *(p for p in path.parts if p.strip("/.")))
