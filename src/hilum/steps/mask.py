"""The mask step: store each prepared scan again, with a lung model's mask applied."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hilum.datasets.manifest import RECORDS, RECORDS_FILE, ScanRecord
from hilum.inference.predictor import load_masker
from hilum.pipeline.step import step_key
from hilum.telemetry import track
from hilum.training.devices import require_device
from hilum.worker.context import Context
from hilum.worker.lung_model import load_lung_model
from hilum.worker.scans import PreparedScans
from hilum.worker.shards import ScanWork, process_shard


def mask(context: Context) -> None:
    """Mask each scan under a key of its own, which does not depend on its labels."""
    bundle, scans = load_lung_model(context), PreparedScans(context)
    assert bundle
    masker = load_masker(bundle, require_device(context.spec.resources.device))
    inference, settings = context.task.inference, context.spec.settings.preprocessing
    digest = bundle.digest()

    records, cases = dict(context.records), scans.accepted(list(context.manifest.cases))
    keys = {case.id: step_key("mask", records[case.id].key, digest) for case in cases}

    def mask_scan(scan: str, folder: Path) -> ScanRecord:
        with scans.fetch_temporarily(scan) as whole:
            sample, notes = inference.mask_lungs(inference.open(whole), masker, settings)
            sample.save(folder)
        return ScanRecord(notes=notes)

    def work(lacking: list[str]) -> Iterator[ScanWork]:
        return ((scan, partial(mask_scan, scan)) for scan in lacking)

    stored = process_shard(context, keys, ("mask", digest), work, ScanRecord)
    assert stored is not None, "the step has one shard"
    for case in track("checking masks", cases, len(cases)):
        record, new = records[case.id], stored[case.id]
        own = {"key": new.key, "pack": new.pack, "notes": record.notes + new.notes}
        records[case.id] = record.model_copy(update=own)
        inference.check_masked(context, case, records[case.id])
    (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
    context.publish()
