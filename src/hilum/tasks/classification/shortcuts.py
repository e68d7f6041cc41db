"""Judging whether a model needs the anatomy, from its answers on slices that lack it."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from hilum.imaging.geometry import Flags, Floats
from hilum.scoring.bootstrap import Interval
from hilum.scoring.classes import ClassPredictions, score_classes
from hilum.tasks.classification.overlays import as_jpeg_uri, draw_overlay

SHORTCUTS_FILE = "shortcuts.json"
WHOLE, CORNERS, LUNGS = "whole", "corners_only", "lungs_blanked"
SHOWN_SLICES = 4
# Of the lead in ROC AUC that the model has over chance.
MOST_KEPT, SOME_KEPT = 0.8, 0.25
LEAST_AUC = 0.65  # a lower one may be chance, and leaves too little lead to explain


class Trials(BaseModel):
    """One fold's answers on each version of some test slices."""

    labels: list[int]
    patients: list[str]
    probabilities: dict[str, list[list[float]]]
    heat_in_lungs: list[float]  # a share, for each slice that has both heat and lungs
    lung_area: list[float]  # likewise
    pictures: list[list[str]]  # data URIs of a few slices: the heat, then the other versions

    @classmethod
    def measure(
        cls,
        labels: list[int],
        patients: list[str],
        probabilities: Mapping[str, Floats],
        versions: Mapping[str, NDArray[np.uint8]],
        heat: Floats,
        lungs: Flags,
    ) -> Self:
        has_both = heat.any(axis=(1, 2)) & lungs.any(axis=(1, 2))
        inside, total = ((h[has_both]).sum(axis=(1, 2)) for h in (heat * lungs, heat))
        shown = np.unique(np.linspace(0, len(labels) - 1, SHOWN_SLICES).astype(int))
        return cls(
            labels=labels,
            patients=patients,
            probabilities={name: rows.tolist() for name, rows in probabilities.items()},
            heat_in_lungs=(inside / total).tolist(),
            lung_area=lungs[has_both].mean(axis=(1, 2)).tolist(),
            pictures=[
                [
                    as_jpeg_uri(draw_overlay(pixels[n], heat[n] if name == WHOLE else None))
                    for name, pixels in versions.items()
                ]
                for n in shown
            ],
        )


class TrialScore(BaseModel):
    accuracy: float
    accuracy_ci: Interval | None
    auc: float
    auc_ci: Interval | None
    kept: Literal["most", "some", "little"] | None = None  # of the lead over chance, if it has one


class Shortcuts(BaseModel):
    slices: int
    scores: dict[str, TrialScore]  # by version
    heat_in_lungs: float | None
    lung_area: float | None  # what heat that is spread evenly would score


def judge_shortcuts(folds: Sequence[Trials], classes: Sequence[str]) -> Shortcuts | None:
    """Score the versions that all folds have. Return None unless every class was tried."""
    labels = np.array([label for fold in folds for label in fold.labels])
    if len(set(labels)) < len(classes):
        return None
    patients = np.unique([p for fold in folds for p in fold.patients], return_inverse=True)[1]
    scores = {}
    for name in folds[0].probabilities:
        if all(name in fold.probabilities for fold in folds):
            rows = np.vstack([fold.probabilities[name] for fold in folds])
            score = score_classes(ClassPredictions(rows, labels, patients), classes)
            scores[name] = TrialScore.model_validate(score.model_dump())
    if (whole := scores[WHOLE].auc) >= LEAST_AUC:
        for name in scores.keys() - {WHOLE}:
            own = scores[name]
            may_be_chance = own.auc_ci[0] <= 0.5 if own.auc_ci else own.auc < LEAST_AUC
            kept = 0 if may_be_chance else (own.auc - 0.5) / (whole - 0.5)
            own.kept = "most" if kept >= MOST_KEPT else "some" if kept >= SOME_KEPT else "little"
    heat = [share for fold in folds for share in fold.heat_in_lungs]
    area = [share for fold in folds for share in fold.lung_area]
    return Shortcuts(
        slices=len(labels),
        scores=scores,
        heat_in_lungs=float(np.mean(heat)) if heat else None,
        lung_area=float(np.mean(area)) if area else None,
    )
