"""The collect step: write a run's predictions as the files that `hilum predict` would write."""

from hilum.errors import RefusalError
from hilum.inference.writing import OutputWriter, describe_refusal, describe_result
from hilum.spec.prediction import PredictionSpec
from hilum.telemetry import log_progress
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context


def collect(context: Context) -> None:
    applied = AppliedModel(context)
    accepted = {scan: record for scan, record in applied.predictions.items() if not record.refusal}
    if not accepted:
        raise RefusalError("Every scan is refused. `hilum status RUN --scans` says why.")
    arguments, settings = context.step.arguments, context.spec.block(PredictionSpec)
    writer = OutputWriter(
        applied.card, arguments["digest"], settings.stored_writers, arguments["threshold"]
    )
    cases, rows, reports = writer.outputs.name_cases(applied.manifest), [], []
    for scan, record in applied.predictions.items():
        if not record.refusal:
            with applied.open_prediction(scan) as prediction:
                rows.append(writer.write(context.output, cases[scan], prediction))
            reports.append(describe_result(cases[scan], prediction))
            log_progress("writing results", len(rows), len(accepted))
        elif scan in cases:
            reports.append(describe_refusal(cases[scan], record.refusal))
    if writer.table:
        (context.output / writer.table.name).write_bytes(writer.table.join(rows))
    for name, content in writer.build_overview(reports).items():
        (context.output / name).write_bytes(content)
    context.publish()
