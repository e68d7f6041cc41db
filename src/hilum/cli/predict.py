"""`hilum predict`: apply a model to new scans."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hilum import api
from hilum.cli.common import (
    AsJson,
    StoreUri,
    print_json,
    show_progress,
)
from hilum.cli.tables import print_table
from hilum.errors import HilumError, RefusalError, StoppedError, pluralise


class Device(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


def predict(
    model: Annotated[
        str,
        typer.Argument(help="A stable name, a complete run, a model's file or URI, or graph-cut."),
    ],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Scan files, folders or s3:// URIs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Output folder.")],
    device: Annotated[
        Device, typer.Option(metavar="cpu|gpu", help="Run the model on the CPU or a GPU.")
    ] = Device.CPU,
    heat_maps: Annotated[
        bool, typer.Option("--heat-maps", help="Also write a classifier's Grad-CAM heat maps.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="Lowest probability of a finding. Default: the model's own."
        ),
    ] = None,
    false_positives: Annotated[
        float | None,
        typer.Option(metavar="N", help="Use the model's threshold for N false findings per scan."),
    ] = None,
    dicom: Annotated[
        bool, typer.Option("--dicom", help="Also write DICOM SR and SEG files, for a PACS.")
    ] = False,
    send: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also store the DICOM files on this DICOMweb server."),
    ] = None,
    write: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also run this output writer, such as a plug-in's."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files and rows in DIR that differ.")
    ] = False,
    store: StoreUri = None,
    as_json: AsJson = False,
) -> None:
    """Apply a model to new scans or images, adding the results to DIR. Skips finished scans."""
    writers = list(write or [])
    if heat_maps:
        writers.append("heat-maps")
    if dicom:
        writers.append("dicom")
    with show_progress(), _stop_on_sigterm():
        loaded = api.load_model(model, device=device.value, store=store)
        done = loaded.predict_to_folder(
            inputs,
            out,
            writers=writers,
            overwrite=overwrite,
            threshold=threshold,
            false_positives=false_positives,
            send=send,
        )

    predictions = done.scans
    if as_json:
        files = {name: str(path) for name, path in done.files.items()}
        sent = {"sent": asdict(done.sent)} if done.sent else {}
        print_json(files | {"scans": [p.model_dump() for p in predictions]} | sent)
    elif rows := [[p.id, p.result, " ".join(p.notes)] for p in predictions if p.accepted]:
        print_table(["SCAN", "RESULT", "REMARKS"], rows)
        print("", *done.files.values(), sep="\n")
        if done.sent:
            print(done.sent.describe())
    if done.sent:
        done.sent.raise_for_failures()
    if refused := [f"\n  {p.title}: {p.reason}" for p in predictions if not p.accepted]:
        count = f"{len(refused)} of {pluralise(len(predictions), 'scan')}"
        is_, has = ("is", "has") if len(refused) == 1 else ("are", "have")
        if done.has_failures:
            raise HilumError(f"{count} {has} no result:" + "".join(refused))
        raise RefusalError(f"{count} {is_} refused and {has} no result:" + "".join(refused))


@contextmanager
def _stop_on_sigterm() -> Iterator[None]:
    """Unwind as on Ctrl-C, so that the table is written and no scan is blamed for a kill."""

    def stop(*_: object) -> None:
        # A reader would take an ordinary exception for a damaged file.
        raise SystemExit(StoppedError.exit_status)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
