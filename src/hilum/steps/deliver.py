"""The deliver step: write a run's DICOM results outside the store, and send them to a server."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.dicomweb.connection import Connection
from hilum.dicomweb.sending import Sender
from hilum.dicomweb.server import Server
from hilum.errors import list_few
from hilum.inference.writing import OutputWriter
from hilum.pipeline.summaries import DeliverSummary
from hilum.spec.prediction import DICOM_WRITER, PredictionSpec
from hilum.telemetry import log_progress
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.dicom_destination import open_dicom_destination
from hilum.worker.source_files import fetch_sources


def deliver(context: Context) -> None:
    applied, address = AppliedModel(context), context.spec.block(PredictionSpec).send
    destination = open_dicom_destination(f"results/{context.folder.title}", context.store)
    sender = Sender(Connection(Server.at(address), waits_from_start=True)) if address else None
    arguments = context.step.arguments
    writer = OutputWriter(applied.card, arguments["digest"], [DICOM_WRITER], arguments["threshold"])
    cases, without_results = writer.outputs.name_cases(applied.manifest), []
    scans = [scan for scan, record in applied.predictions.items() if not record.refusal]
    for done, (case, open_files) in enumerate(
        fetch_sources(applied.manifest, scans, context.scratch), 1
    ):
        with TemporaryDirectory(dir=context.scratch) as draft:
            with open_files() as paths, applied.open_prediction(case.id) as prediction:
                writer.write(Path(draft), replace(cases[case.id], paths=paths), prediction)
            folder = Path(draft, DICOM_WRITER)
            if not (files := sorted(folder.rglob("*.dcm"))):
                without_results.append(case.id)
            for file in files:
                name = file.relative_to(folder).as_posix()
                destination.upload(name, file)
                if sender:
                    sender.send(folder, name)
        log_progress("delivering results", done, len(scans))

    remarks = []
    if without_results:
        remarks.append(f"There are no DICOM results for {list_few(without_results)}; see the log.")
    if sender:
        if not (context.spec.data.allow_refused and len(without_results) < len(scans)):
            sender.result.fail_scans(without_results)
        sender.result.raise_for_failures()
        remarks.append(sender.result.describe())
    context.publish(DeliverSummary(folder=destination.uri, remark=" ".join(remarks)))
