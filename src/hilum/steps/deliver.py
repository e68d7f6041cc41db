"""The deliver step: write a run's DICOM results outside the store, and send them to a server."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.dicomweb.connection import Connection
from hilum.dicomweb.sending import Sender
from hilum.dicomweb.server import Server
from hilum.inference.writing import OutputWriter
from hilum.pipeline.summaries import DeliverSummary
from hilum.spec.prediction import DICOM_WRITER, PredictionSpec
from hilum.telemetry import log_progress
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.dicom_destination import open_dicom_destination


def deliver(context: Context) -> None:
    applied, address = AppliedModel(context), context.spec.block(PredictionSpec).send
    destination = open_dicom_destination(f"results/{context.folder.title}", context.store)
    sender = Sender(Connection(Server.at(address), waits_from_start=True)) if address else None
    arguments = context.step.arguments
    writer = OutputWriter(applied.card, arguments["digest"], [DICOM_WRITER], arguments["threshold"])
    cases, written = writer.outputs.name_cases(applied.manifest), 0
    accepted = {scan: record for scan, record in applied.predictions.items() if not record.refusal}
    for done, (scan, record) in enumerate(accepted.items(), 1):
        with applied.saved_files(scan) as saved, TemporaryDirectory(dir=context.scratch) as draft:
            prediction = writer.outputs.load_prediction(applied.card, record, saved)
            writer.write(Path(draft), cases[scan], prediction)
            folder = Path(draft, DICOM_WRITER)
            for file in sorted(folder.rglob("*.dcm")):
                name = file.relative_to(folder).as_posix()
                destination.upload(name, file)
                written += 1
                if sender:
                    sender.send(folder, name)
        log_progress("delivering results", done, len(accepted))
    if sender:
        sender.result.raise_for_failures()
    remark = sender.result.describe() if sender else f"{written} DICOM file(s) were written."
    context.publish(DeliverSummary(folder=destination.uri, remark=remark))
