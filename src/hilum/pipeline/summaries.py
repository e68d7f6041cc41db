"""The small part of each step's result that the planner reads."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel

from hilum.pipeline.step import Step

# The summary of the finished step with this key, or None.
Summaries = Callable[[str], dict[str, Any] | None]


class IndexSummary(BaseModel):
    """The run's steps and their keys, fixed so that a newer controller cannot change them."""

    scans: int
    steps: list[Step] = []
    refusal: str | None = None
    starts_afresh: bool = False  # the name of `promotion` has no model yet
    remark: str | None = None  # on what a DICOMweb server had. There may be no steps then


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
    metrics: dict[str, Any] | None  # a run that trains nothing may have nothing to score
    predictions: str | None = None  # its folder of what `hilum predict` would write
    remark: str | None = None  # which of its scans have a result, and which are scored


class DeliverSummary(BaseModel):
    folder: str  # the URI of the DICOM files, outside the store
    remark: str


PromotionReason = Literal[
    "FirstModel",
    "GatePassed",
    "GateFailed",
    "LowScore",
    "TooFewPatients",
    "PartialRun",
    "SameModel",
    "RolledBack",
    "NameMoved",
]


class PromoteSummary(BaseModel):
    name: str
    outcome: Literal["Promoted", "Kept"]
    reason: PromotionReason
    message: str
    comparison: dict[str, Any] | None = None  # a is the current model, and b the run's
