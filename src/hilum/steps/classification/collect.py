"""The table that a classification model's answers are written to. None of it needs torch."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from hilum.datasets.manifest import Case
from hilum.datasets.tables import write_table
from hilum.models.cards.classification import ClassificationCard
from hilum.steps.answers import Answer
from hilum.steps.applying import Applying

PREDICTIONS_FILE = "predictions.csv"


def write_answers(context: Applying, answers: Mapping[str, Answer]) -> None:
    assert isinstance(context.card, ClassificationCard)
    manifest = context.manifest
    rows = [
        (posixpath.join(manifest.source_of(case), _own_id(case)), answers[scan])
        for scan, case in manifest.cases.items()
        if scan in answers
    ]
    write_predictions(context.output, context.card.classes, rows)


def write_predictions(out: Path, classes: list[str], answers: Sequence[tuple[str, Answer]]) -> Path:
    """`answers` has each case's path."""
    rows = [[path, classes[np.argmax(a.mean)], *np.round(a.mean, 6)] for path, a in answers]
    out.mkdir(parents=True, exist_ok=True)
    table = write_table(["path", "label", *classes], rows)
    (out / PREDICTIONS_FILE).write_text(table, encoding="utf-8")
    return out / PREDICTIONS_FILE


def _own_id(case: Case) -> str:
    """A further source's name goes before an id that is taken, and is no part of the path."""
    name = f"{case.source}/"
    return case.id if case.files[0].startswith(name) else case.id.removeprefix(name)
