"""The collect step: write a run's predictions as the files that `hilum predict` would write."""

from hilum.errors import RefusalError
from hilum.inference.writing import OutputWriter
from hilum.spec.prediction import PredictionSpec
from hilum.telemetry import log_progress
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context


def collect(context: Context) -> None:
    applied = AppliedModel(context)
    accepted = {scan: record for scan, record in applied.predictions.items() if not record.refusal}
    if not accepted:
        raise RefusalError("Every scan is refused. `hilum status RUN --scans` says why.")
    writer = OutputWriter(applied.card, context.spec.block(PredictionSpec).stored_writers)
    cases, rows = writer.outputs.name_cases(applied.manifest), []
    for done, (scan, record) in enumerate(accepted.items(), 1):
        with applied.saved_files(scan) as folder:
            prediction = writer.outputs.load_prediction(applied.card, record, folder)
            rows.append(writer.write(context.output, cases[scan], prediction))
        log_progress("writing results", done, len(accepted))
    if writer.table:
        (context.output / writer.table.name).write_bytes(writer.table.join(rows))
    context.publish()
