"""The measure step: complete each prediction from the scan's own voxels. Each scan is cached."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hilum.datasets.manifest import PREDICTION_RECORDS, RECORDS_FILE, Case, PredictionRecord
from hilum.pipeline.step import step_key
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.shards import ScanWork, process_shard
from hilum.worker.source_files import FileOpener, fetch_sources


def measure(context: Context) -> None:
    applied, threshold = AppliedModel(context), context.step.arguments["threshold"]
    card, records = applied.card, dict(applied.predictions)
    outputs, preparer = context.task.outputs, context.task.data.prediction_preparer(card)
    keys = {
        scan: step_key("measure", record.key, threshold)
        for scan, record in records.items()
        if not record.refusal
    }

    def measure_scan(case: Case, open_files: FileOpener, folder: Path) -> PredictionRecord:
        record = records[case.id]
        with applied.saved_files(case.id) as saved:
            prediction = outputs.load_prediction(card, record, saved)
        with open_files() as paths:
            read = preparer.read(case.image_and_mask(paths)[0])
        prediction = outputs.measure(card, prediction, read, record, threshold)
        prediction.save(folder)
        return PredictionRecord(result=prediction.summary)

    def work(scans: list[str]) -> Iterator[ScanWork]:
        for case, open_files in fetch_sources(applied.manifest, scans, context.scratch):
            yield case.id, partial(measure_scan, case, open_files)

    family = "measure", context.step.arguments["digest"], threshold
    if (stored := process_shard(context, keys, family, work, PredictionRecord)) is None:
        return
    for scan, new in stored.items():
        own = {"key": new.key, "pack": new.pack, "result": new.result}
        records[scan] = records[scan].model_copy(update=own)
    (context.output / RECORDS_FILE).write_bytes(PREDICTION_RECORDS.dump_json(records))
    context.publish()
