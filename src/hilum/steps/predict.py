"""The predict step. Each scan's prediction is cached, and the last shard to end lists them all."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import PREDICTION_RECORDS, RECORDS_FILE, PredictionRecord, ScanRecord
from hilum.errors import RefusalError
from hilum.inference.predictor import Predictor, load_predictor
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.models.parts import WHOLE, select_fold
from hilum.pipeline.step import step_key
from hilum.training.devices import require_device
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.refusals import summarise_preprocessing
from hilum.worker.scans import PreparedScans
from hilum.worker.startup import pause_garbage_collection


def predict(context: Context) -> None:
    applied, records, resources = AppliedModel(context), context.records, context.spec.resources
    manifest, arguments = applied.manifest, context.step.arguments
    parts = dict.fromkeys(manifest.cases, WHOLE)
    parts |= {scan: fold.name for fold in manifest.folds for scan in fold.test}
    options = ["explain"] if arguments.get("explain") else []
    keys = {
        scan: step_key("predict", records[scan].key, arguments["digest"], parts[scan], *options)
        for scan in sorted(parts, key=lambda scan: parts[scan])
        if not records[scan].refusal
    }

    @lru_cache(1)
    def predictor_for(part: str) -> Predictor:
        bundle = select_fold(Bundle.load(applied.file).of(context.task.card), part)
        with pause_garbage_collection():
            return load_predictor(bundle, require_device(resources.device), resources)

    def work(scan: str) -> None:
        _predict_and_publish(context, scan, keys[scan], predictor_for(parts[scan]))

    if context.process_shard(keys, work):
        merged = {
            scan: _merge(context, applied.card, records[scan], keys.get(scan))
            for scan in manifest.cases
        }
        (context.output / RECORDS_FILE).write_bytes(PREDICTION_RECORDS.dump_json(merged))
        context.publish(summarise_preprocessing(manifest, merged))


def _predict_and_publish(context: Context, scan: str, key: str, predictor: Predictor) -> None:
    with (
        PreparedScans(context).fetch_temporarily(scan) as prepared,
        TemporaryDirectory(dir=context.scratch) as folder,
    ):
        sample = context.task.inference.open(prepared)
        try:
            prediction = predictor.predict(sample, bool(context.step.arguments.get("explain")))
        except RefusalError as refusal:
            record = PredictionRecord(refusal=str(refusal))
        else:
            saved = prediction.save(Path(folder))
            record = PredictionRecord(result=prediction.summary, notes=prediction.notes, **saved)
        context.results.publish(key, record, context.results.upload(key, Path(folder)))


def _merge(context: Context, card: Card, prepared: ScanRecord, key: str | None) -> PredictionRecord:
    """Return a scan's prediction record, with all that preprocessing found."""
    if key is None:
        return PredictionRecord(**dict(prepared))
    record = PredictionRecord.model_validate(context.results[key].summary)
    notes = card.describe_differences(prepared) + prepared.notes + record.notes
    own = {"key": key, "refusal": record.refusal, "notes": notes}
    return record.model_copy(update=dict(prepared) | own)
