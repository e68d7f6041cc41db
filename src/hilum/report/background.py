"""What the reports of all tasks tell besides their scores."""

from dataclasses import dataclass

from hilum.datasets.manifest import Manifest
from hilum.report.scan_table import ScanRow
from hilum.spec.run import RunSpec
from hilum.training.history import SweepEntry


@dataclass(frozen=True)
class Background:
    spec: RunSpec
    manifest: Manifest
    scans: list[ScanRow]
    trainings: list[SweepEntry]
    provenance: dict[str, str]
