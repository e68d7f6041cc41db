"""The predict step. Each scan's prediction is cached, and the last shard to end lists them all."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from hilum.datasets.manifest import PREDICTION_RECORDS, RECORDS_FILE, PredictionRecord, ScanRecord
from hilum.errors import RefusalError
from hilum.inference.predictor import Predictor, load_predictor
from hilum.models.bundle import Bundle
from hilum.models.card import Card
from hilum.models.parts import WHOLE, select_fold
from hilum.pipeline.step import step_key
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.refusals import summarise_preprocessing
from hilum.worker.scans import PreparedScans
from hilum.worker.shards import ScanWork, process_shard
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
            from hilum.training.devices import require_device  # cached scans need no torch

            return load_predictor(bundle, require_device(resources.device), resources)

    def predict_scan(scan: str, folder: Path) -> PredictionRecord:
        predictor = predictor_for(parts[scan])
        with PreparedScans(context).fetch_temporarily(scan) as prepared:
            sample = context.task.inference.open(prepared)
            try:
                prediction = predictor.predict(sample, bool(options))
            except RefusalError as refusal:
                return PredictionRecord(refusal=str(refusal))
            saved = prediction.save(folder)
        return PredictionRecord(result=prediction.summary, notes=prediction.notes, **saved)

    def work(scans: list[str]) -> Iterator[ScanWork]:
        return ((scan, partial(predict_scan, scan)) for scan in scans)

    family = "predict", arguments["digest"], options
    if (stored := process_shard(context, keys, family, work, PredictionRecord)) is None:
        return
    merged = {s: _merge(applied.card, records[s], stored.get(s)) for s in manifest.cases}
    (context.output / RECORDS_FILE).write_bytes(PREDICTION_RECORDS.dump_json(merged))
    context.publish(summarise_preprocessing(manifest, merged))


def _merge(card: Card, prepared: ScanRecord, record: PredictionRecord | None) -> PredictionRecord:
    """Return a scan's prediction record, with all that preprocessing found."""
    if record is None:
        return PredictionRecord(**dict(prepared))
    notes = card.describe_differences(prepared) + prepared.notes + record.notes
    own = {"key": record.key, "pack": record.pack, "refusal": record.refusal, "notes": notes}
    return record.model_copy(update=dict(prepared) | own)
