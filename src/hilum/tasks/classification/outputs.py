"""The images that a classifier is given, and the table that its predictions are written to."""

import posixpath
from collections.abc import Sequence, Set
from functools import cache
from pathlib import Path

import numpy as np

from hilum.datasets.layouts.unlabelled_images import list_input_cases
from hilum.datasets.manifest import Case, Manifest, PredictionRecord
from hilum.formats.result_table import ResultTable, format_csv_line
from hilum.formats.writers import OutputCase
from hilum.store import open_store
from hilum.task import Outputs
from hilum.tasks.classification.card import ClassificationCard
from hilum.tasks.classification.pooling import Pooling
from hilum.tasks.classification.prediction import (
    HEAT_FILE,
    ClassPrediction,
    HeatMaps,
    load_slice_results,
)


class ClassificationOutputs(Outputs[ClassificationCard, ClassPrediction]):
    ACTIVITY = "classifying"
    NO_DETAILS = {
        "label": None,
        "probabilities": {},
        "unfamiliar": None,
        "deciding_slices": [],
        "unfamiliar_slices": [],
    }

    def list_inputs(
        self, inputs: Sequence[str], out: Path | None, results: Set[Path]
    ) -> list[OutputCase]:
        cases = []
        for uri in inputs:
            for image in list_input_cases(uri, out, results):
                # Inputs might share a name, so each one's files go below its own path.
                name = _make_relative(image.path if len(inputs) > 1 else image.case.id)
                cases.append(OutputCase(image.path, image.path, name, image.source, image.case))
        return cases

    def name_cases(self, manifest: Manifest) -> dict[str, OutputCase]:
        cases, open_source = {}, cache(open_store)
        for scan, case in manifest.cases.items():
            uri = manifest.get_source_uri(case)
            path = posixpath.join(uri, _id_in_source(case))
            cases[scan] = OutputCase(path, path, _make_relative(scan), open_source(uri), case)
        return cases

    def load_prediction(
        self, card: ClassificationCard, record: PredictionRecord, folder: Path
    ) -> ClassPrediction:
        heat_maps = (
            HeatMaps(**np.load(folder / HEAT_FILE)) if (folder / HEAT_FILE).exists() else None
        )
        probabilities, pooling = load_slice_results(record)
        return ClassPrediction(
            card.classes, probabilities, [*record.slices], heat_maps, record.notes, pooling
        )

    def table(self, card: ClassificationCard) -> ResultTable:
        texts = [
            "path",
            "label",
            *_if_by_scan(card.pooling, "deciding_slices", "unfamiliar_slices"),
        ]
        return ResultTable("predictions.csv", format_csv_line([*texts, *card.classes]), len(texts))

    def rows(self, case: OutputCase, prediction: ClassPrediction) -> str:
        probabilities = [round(value, 6) for value in prediction.probabilities.values()]
        names = prediction.deciding_slices, prediction.unfamiliar_slices
        slices = _if_by_scan(prediction.pooling, *map(" ".join, names))
        return format_csv_line([case.id, prediction.label, *slices, *probabilities])


OUTPUTS = ClassificationOutputs()


def _if_by_scan(pooling: Pooling | None, *cells: str) -> list[str]:
    return [*cells] if pooling and pooling.by_scan else []


def _make_relative(path: str) -> str:
    """Drop the parts of a path that could lead out of a folder."""
    return "/".join(part for part in path.split("/") if part.strip("."))


def _id_in_source(case: Case) -> str:
    """Remove a further source's name, which goes before an id that is taken."""
    name = f"{case.source}/"
    is_own = bool(case.files) and case.files[0].startswith(name)
    return case.id if is_own else case.id.removeprefix(name)
