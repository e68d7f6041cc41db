"""What every preprocess step does. Each scan is cached, and the last shard to end lists all."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.discovery import local_files
from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Case, ScanRecord
from hilum.errors import HilumError, RefusalError
from hilum.pipeline.step import step_key
from hilum.pipeline.summaries import PreprocessSummary
from hilum.steps.context import Context
from hilum.steps.index import describe_refusals
from hilum.store import Store, open_store
from hilum.telemetry import log, progress

# Takes a case, its files and a folder to write to. It may raise RefusalError.
Preparer = Callable[[Case, list[Path], Path], ScanRecord]


def prepare_share(
    context: Context, inputs_of: Callable[[Case], object], prepare: Preparer
) -> dict[str, ScanRecord] | None:
    """Every case's record, once all shards are done. `inputs_of` gives all that `prepare` reads."""
    source, cases = open_store(context.manifest.source), context.manifest.cases
    keys = {
        scan: step_key("prepare", context.spec.task, inputs_of(case))
        for scan, case in cases.items()
        if not case.refusal
    }
    mine = list(keys)[context.shard :: context.step.shards]
    for done, scan in enumerate(mine, 1):
        if not context.results.find(keys[scan]):
            _prepare(context, source, cases[scan], keys[scan], prepare)
        progress(f"shard {context.shard + 1} of {context.step.shards}", done, len(mine))

    # Each shard looks only after its own writes, so the last one cannot miss any.
    if not all(context.results.find(key) for key in keys.values()):
        return None
    return {
        scan: ScanRecord.model_validate(context.results[keys[scan]].summary | {"key": keys[scan]})
        if scan in keys
        else ScanRecord(refusal=case.refusal)
        for scan, case in cases.items()
    }


def publish_records(context: Context, records: dict[str, ScanRecord]) -> None:
    (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
    cases = context.manifest.cases.values()
    checked = [case.model_copy(update={"refusal": records[case.id].refusal}) for case in cases]
    refused = sum(1 for case in checked if case.refusal)
    context.publish(
        PreprocessSummary(
            accepted=len(cases) - refused, refused=refused, refusal=describe_refusals(checked)
        )
    )


def _prepare(context: Context, source: Store, case: Case, key: str, prepare: Preparer) -> None:
    with TemporaryDirectory(dir=context.scratch) as folder:
        with local_files(source, case, context.scratch) as paths:
            try:
                record = prepare(case, paths, Path(folder))
            except RefusalError as refusal:
                record = ScanRecord(refusal=str(refusal))
        # Otherwise new voxels would be cached under the old ones' fingerprint.
        if [source.entry(file).stamp for file in case.files] != case.stamps:
            raise HilumError(f"{case.title} changed after it was indexed. Start the run again.")
        context.results.publish(key, record, context.results.upload(key, Path(folder)))
    log.info("prepared", scan=case.id, refusal=record.refusal)
