"""`hilum predict`: apply a model to new scans."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hilum.cli.common import (
    AsJson,
    StoreUri,
    chosen_store,
    print_json,
    print_table,
    showing_progress,
)
from hilum.errors import RefusalError


class Device(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


def predict(
    model: Annotated[
        str, typer.Argument(help="A model file, its s3:// URI, or the name of a complete run.")
    ],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Scan files, folders or s3:// URIs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to write.")],
    device: Annotated[Device, typer.Option(help="What to compute on.")] = Device.CPU,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Find nodules in new scans: detections.csv, and a 3D Slicer markups file for each scan."""
    from hilum.steps.prediction import DETECTIONS_FILE, predict_scans, scans_in
    from hilum.steps.stored_models import find_model

    with showing_progress():
        bundle = find_model(model, chosen_store(store))
        predictions = predict_scans(bundle, scans_in(inputs), out, device.value)

    table = out.absolute() / DETECTIONS_FILE if any(p.accepted for p in predictions) else None
    if as_json:
        print_json(
            {"detections": table and str(table), "scans": [p.model_dump() for p in predictions]}
        )
    elif table:
        print_table(
            ["SCAN", "MARKS", "BEST SCORE", "REMARKS"],
            [
                [p.id, p.marks, f"{p.best_score:.3f}", " ".join(p.notes)]
                for p in predictions
                if p.accepted
            ],
        )
        print(f"\n{table}")
    if refused := [f"\n  {p.title}: {p.reason}" for p in predictions if not p.accepted]:
        raise RefusalError(
            f"{len(refused)} of {len(predictions)} scans are refused and were not searched:"
            + "".join(refused)
        )
