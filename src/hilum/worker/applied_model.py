"""The existing model that a prediction run or the promotion gate applies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import (
    PREDICTION_RECORDS,
    RECORDS_FILE,
    Case,
    Manifest,
    PredictionRecord,
)
from hilum.models.bundle import Bundle
from hilum.models.card import SEEN, Card, make_seen_check
from hilum.models.unseen import select_unseen
from hilum.pipeline.prediction import AppliedModelRef
from hilum.task import Prediction, task_card
from hilum.worker.context import Context

MODEL_FILE, CARD_FILE = "applied-model.safetensors", "applied-card.safetensors"


def save_applied_model(bundle: Bundle[Card], kept: dict[str, Bundle[Card]]) -> AppliedModelRef:
    """Add the model to the index step's files, and its card alone for steps without weights."""
    kept[MODEL_FILE], kept[CARD_FILE] = bundle, Bundle(bundle.card, [])
    return AppliedModelRef(bundle.card.task, bundle.digest())


class AppliedModel:
    """The index step's copy of the model, and what the step `predict_step` made with it."""

    def __init__(self, context: Context, predict_step: str | None = None) -> None:
        last = "measure" if "measure" in context.step.needs else "predict"
        self._context, self._predict_step = context, predict_step or last

    @property
    def file(self) -> Path:
        return self._context.input("index", MODEL_FILE)

    @cached_property
    def card(self) -> Card:
        return task_card(Bundle.load(self._context.input("index", CARD_FILE)))

    @cached_property
    def manifest(self) -> Manifest:
        """The scans to predict on. Each fold names a part of the model, and the scans it tests."""
        whole = self._context.manifest
        return select_unseen(whole, self.card) if self._context.spec.promotion else whole

    @cached_property
    def predictions(self) -> dict[str, PredictionRecord]:
        """Each scan's record, with any refusal that only the model could make."""
        file = self._context.input(self._predict_step, RECORDS_FILE)
        return PREDICTION_RECORDS.validate_json(file.read_bytes())

    @contextmanager
    def open_prediction(self, scan: str) -> Iterator[Prediction]:
        """Yield a scan's prediction as `hilum predict` would hand it to the writers."""
        with self.saved_files(scan) as folder:
            outputs = self._context.task.outputs
            prediction = outputs.load_prediction(self.card, self.predictions[scan], folder)
            if self._has_seen(self.manifest.cases[scan]):
                prediction.notes.append(SEEN)
            yield prediction

    @cached_property
    def _has_seen(self) -> Callable[[Case], bool]:
        return make_seen_check(self.card.members)

    @contextmanager
    def saved_files(self, scan: str, *names: str) -> Iterator[Path]:
        """Yield the folder that a scan's prediction was saved to, with all or the named files."""
        context, record = self._context, self.predictions[scan]
        with TemporaryDirectory(dir=context.scratch) as copy:
            with context.results.blame_result(context.step.needs[self._predict_step]):
                folder = context.scan_files.fetch(record, Path(copy), *names)
            yield folder
