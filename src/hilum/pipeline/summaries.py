"""The small part of each step's result that the planner reads."""

from typing import Any

from pydantic import BaseModel


class FoldOutline(BaseModel):
    name: str
    fitting_digest: str  # of the training and validation scans and their labels
    test_digest: str


class IndexSummary(BaseModel):
    scans: int
    digest: str  # of all scans and their labels
    folds: list[FoldOutline]
    refusal: str | None = None


class PreprocessSummary(BaseModel):
    accepted: int
    refused: int
    refusal: str | None = None  # the first few refused scans, with their reasons


class TrainSummary(BaseModel):
    diverged: bool
    validation_score: float | None = None
    best_epoch: int | None = None


class EvaluateSummary(BaseModel):
    model: str  # keys in the store
    report: str
    metrics: dict[str, Any]
