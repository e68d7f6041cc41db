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
        str,
        typer.Argument(help="A stable name, a complete run, a model's file or URI, or graph-cut."),
    ],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Scan files, folders or s3:// URIs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to write.")],
    device: Annotated[Device, typer.Option(help="What to compute on.")] = Device.CPU,
    heat_maps: Annotated[
        bool, typer.Option("--heat-maps", help="Also draw where a classifier looked.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other masks of the same names in DIR.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Apply a model to new scans or images."""
    from hilum.spec.lung_masks import GRAPH_CUT
    from hilum.steps.predict import Predicted, Request
    from hilum.steps.stored_models import find_model
    from hilum.steps.tasks import task_function

    request = Request(inputs, out.absolute(), device.value, heat_maps, overwrite)
    with showing_progress():
        bundle = None if model == GRAPH_CUT else find_model(model, chosen_store(store))
        task = bundle.card.task if bundle else "segmentation"
        if heat_maps and task != "classification":
            raise RefusalError(f"--heat-maps is for classifiers, not for {task}.")
        done: Predicted = (
            task_function(task, "predict", "predict")(bundle, request)
            if bundle
            else task_function(task, "mask_files", "write_graph_cuts")(request)
        )

    predictions = done.scans
    if as_json:
        files = {name: str(path) for name, path in done.files.items()}
        print_json(files | {"scans": [p.model_dump() for p in predictions]})
    elif rows := [[p.id, p.result, " ".join(p.notes)] for p in predictions if p.accepted]:
        print_table(["SCAN", "RESULT", "REMARKS"], rows)
        print("", *done.files.values(), sep="\n")
    if refused := [f"\n  {p.title}: {p.reason}" for p in predictions if not p.accepted]:
        raise RefusalError(
            f"{len(refused)} of {len(predictions)} scans are refused and have no result:"
            + "".join(refused)
        )
