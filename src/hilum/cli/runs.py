"""`hilum runs`: list the runs in a store."""

from typing import Any

from hilum.api import open_chosen_store
from hilum.cli.common import (
    AsJson,
    StoreUri,
    print_json,
)
from hilum.cli.tables import print_table
from hilum.runs.catalogue import RunRecord, list_runs
from hilum.runs.headline import format_headline
from hilum.runs.registry import ModelRegistry


def runs(store: StoreUri = None, as_json: AsJson = False) -> None:
    """List the store's runs, newest first, including those deleted from the cluster."""
    opened = open_chosen_store(store)
    versions = ModelRegistry(opened).latest_versions()
    rows = [
        _build_row(r, [m.name for m in versions if m.run == r.title]) for r in list_runs(opened)
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(
            ["RUN", "TASK", "PHASE", "SCORE", "MODEL NAMES", "REMARKS"],
            [
                [
                    row["run"],
                    row["task"] or "",
                    row["phase"],
                    row["score"] or "",
                    ",".join(row["model_names"]),
                    _format_remarks(row),
                ]
                for row in rows
            ],
        )
    else:
        print(f"{opened.uri} has no runs.")


def _build_row(record: RunRecord, model_names: list[str]) -> dict[str, Any]:
    status = record.status
    metrics = status.metrics if status else None
    return {
        "run": record.title,
        "name": record.folder.name,
        "id": record.folder.id,
        "task": record.run.spec.task if record.run else None,
        "phase": record.phase,
        "reason": record.damage or (status.reason if status else None),
        "deleted": record.is_deleted,
        "score": format_headline(metrics) if metrics else None,
        "caveat": metrics.get("caveat") if metrics else None,
        "model": status.model if status else None,
        "model_names": model_names,
    }


def _format_remarks(row: dict[str, Any]) -> str:
    remarks = dict.fromkeys(["Deleted" if row["deleted"] else None, row["reason"], row["caveat"]])
    return "; ".join(" ".join(remark.split()) for remark in remarks if remark)
