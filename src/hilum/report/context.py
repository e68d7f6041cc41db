"""What the reports of all tasks show besides their scores."""

from dataclasses import dataclass, field
from pathlib import Path

from hilum.datasets.manifest import Manifest
from hilum.report.cohort_table import CohortTable
from hilum.report.scan_table import ScanRow
from hilum.scoring.breakdown import Breakdown
from hilum.spec.run import RunSpec
from hilum.training.history import SweepEntry


@dataclass(frozen=True)
class ReportContext:
    name: str  # the run's
    spec: RunSpec
    manifest: Manifest
    scans: list[ScanRow]
    cohort: CohortTable
    trainings: list[SweepEntry]
    provenance: dict[str, str]
    full_spec: str  # as YAML
    figures: Path  # the folder that the page's plots are saved to
    results: dict[str, str] = field(default_factory=dict)  # of each scan, if the run trains nothing
    breakdown: Breakdown | None = None  # None if there is no score
    methods: str = ""
    refused_test_scans: int = 0  # that stay in the score
