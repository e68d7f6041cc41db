"""The measure step: complete each prediction from the scan's own voxels. Each scan is cached."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.discovery import fetch_case_files
from hilum.datasets.manifest import PREDICTION_RECORDS, RECORDS_FILE, PredictionRecord
from hilum.pipeline.step import step_key
from hilum.steps.preprocess import require_unchanged
from hilum.store import open_store
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context


def measure(context: Context) -> None:
    applied, threshold = AppliedModel(context), context.step.arguments["threshold"]
    card, records, open_source = applied.card, dict(applied.predictions), cache(open_store)
    outputs, preparer = context.task.outputs, context.task.data.prediction_preparer(card)
    keys = {
        scan: step_key("measure", record.key, threshold)
        for scan, record in records.items()
        if not record.refusal
    }

    def work(scan: str) -> None:
        case, record = applied.manifest.cases[scan], records[scan]
        source = open_source(applied.manifest.get_source_uri(case))
        with applied.saved_files(scan) as folder:
            prediction = outputs.load_prediction(card, record, folder)
        try:
            with fetch_case_files(source, case, context.scratch) as paths:
                read = preparer.read(case.image_and_mask(paths)[0])
        finally:
            require_unchanged(source, case)
        prediction = outputs.measure(card, prediction, read, record, threshold)
        with TemporaryDirectory(dir=context.scratch) as folder_name:
            prediction.save(Path(folder_name))
            files = context.results.upload(keys[scan], Path(folder_name))
        context.results.publish(keys[scan], PredictionRecord(result=prediction.summary), files)

    if context.process_shard(keys, work):
        for scan, key in keys.items():
            own = {"key": key, "result": context.results[key].summary["result"]}
            records[scan] = records[scan].model_copy(update=own)
        (context.output / RECORDS_FILE).write_bytes(PREDICTION_RECORDS.dump_json(records))
        context.publish()
