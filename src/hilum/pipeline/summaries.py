"""The small part of each step's result that the planner reads."""

from typing import Any

from pydantic import BaseModel

from hilum.pipeline.step import Step

HEADLINES = {"cpm": "CPM", "dice": "Dice", "accuracy": "Accuracy"}


class IndexSummary(BaseModel):
    """It fixes the run's steps and their keys, so a newer controller cannot change them."""

    scans: int
    steps: list[Step] = []
    refusal: str | None = None


class PreprocessSummary(BaseModel):
    accepted: int
    refused: int
    refusal: str | None = None  # the first few refused scans, with their reasons


class TrainSummary(BaseModel):
    diverged: bool
    validation_score: float | None = None


class ReviewSummary(BaseModel):
    page: str  # a key in the store
    folds: list[str]
    layers: dict[str, list[str]]  # those that each member has


class EvaluateSummary(BaseModel):
    model: str  # keys in the store
    report: str
    metrics: dict[str, Any]


def headline_key(metrics: dict[str, Any]) -> str:
    return next(key for key in HEADLINES if key in metrics)


def headline(metrics: dict[str, Any]) -> str:
    key = headline_key(metrics)
    return f"{HEADLINES[key]} {metrics[key]:.3f}"
