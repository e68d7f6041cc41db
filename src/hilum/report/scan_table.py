"""One row for each scan: accepted or refused, and why."""

from collections import defaultdict
from collections.abc import Mapping

from pydantic import BaseModel

from hilum.datasets.manifest import Case, Manifest, ScanRecord
from hilum.errors import pluralise


class ScanRow(BaseModel):
    id: str
    patient: str
    accepted: bool
    reason: str | None
    notes: list[str]
    role: str
    labels: str
    size: list[int]
    spacing: list[float]


def build_scan_rows(manifest: Manifest, records: Mapping[str, ScanRecord]) -> list[ScanRow]:
    """Return a row for each scan, refused ones first. `records` is empty before preprocessing."""
    trains = any(fold.training for fold in manifest.folds)
    roles: dict[str, str] = defaultdict(lambda: "training" if trains else "")
    for fold in manifest.folds:
        if len(manifest.folds) == 1:
            roles |= dict.fromkeys(fold.validation, "validation") | dict.fromkeys(fold.test, "test")
        else:
            roles |= dict.fromkeys(fold.test, f"test in {fold.name}")

    rows = []
    for scan, case in manifest.cases.items():
        record = records.get(scan, ScanRecord(refusal=case.refusal))
        rows.append(
            ScanRow(
                id=scan,
                patient=case.patient,
                accepted=not record.refusal,
                reason=record.refusal,
                notes=record.notes,
                role=roles[scan],
                labels=_labels(case),
                size=record.size,
                spacing=[round(side, 3) for side in record.spacing_mm],
            )
        )
    return sorted(rows, key=lambda row: (row.accepted, not row.notes, row.patient))


def _labels(case: Case) -> str:
    nodules = pluralise(len(case.nodules), "nodule") if case.nodules else None
    mask = "mask" if case.mask else None
    return ", ".join(filter(None, (nodules, case.label, mask)))
