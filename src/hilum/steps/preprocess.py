"""The preprocess step. Each scan is cached, and the last shard to end lists them all."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.discovery import fetch_case_files
from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Case, ScanRecord
from hilum.datasets.redaction import redact_case_errors
from hilum.errors import NO_SPACE_WORDS, HilumError, RefusalError
from hilum.imaging.privacy import redact_message
from hilum.pipeline.step import step_key
from hilum.store import Store, open_store
from hilum.store.folder import hash_file
from hilum.task import Preparer, Task
from hilum.telemetry import log
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.refusals import summarise_preprocessing


def preprocess(context: Context) -> None:
    if context.step.applies_model:
        applied = AppliedModel(context)
        manifest, preparer = applied.manifest, context.task.data.prediction_preparer(applied.card)
    else:
        manifest = context.manifest
        preparer = context.task.data.training_preparer(context.spec.settings)

    cases, open_source = manifest.cases, cache(open_store)
    keys = {
        scan: prepared_key(context.task, preparer, case)
        for scan, case in cases.items()
        if not case.refusal
    }

    def work(scan: str) -> None:
        source = open_source(manifest.get_source_uri(cases[scan]))
        _prepare_and_publish(context, source, cases[scan], keys[scan], preparer)

    if not context.process_shard(keys, work):
        return
    records = {scan: ScanRecord(refusal=case.refusal) for scan, case in cases.items()}
    for scan, key in keys.items():
        stored = ScanRecord.model_validate(context.results[key].summary | {"key": key})
        records[scan] = _redact_record(stored, cases[scan])
    preparer.check(context, list(cases.values()), records)
    (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
    context.publish(summarise_preprocessing(manifest, records))


def prepared_key(task: Task, preparer: Preparer, case: Case) -> str:
    return step_key("prepare", task.name, preparer.cache_inputs(case))


def prepare_case(
    source: Store, case: Case, preparer: Preparer, folder: Path, scratch: Path | None
) -> ScanRecord:
    """Prepare one scan into `folder`. If it is refused, the record says why."""
    with fetch_case_files(source, case, scratch) as paths:
        return _redact_record(_prepare_or_refuse(case, paths, folder, preparer), case)


def _prepare_and_publish(
    context: Context, source: Store, case: Case, key: str, preparer: Preparer
) -> None:
    with TemporaryDirectory(dir=context.scratch) as folder:
        try:
            record = prepare_case(source, case, preparer, Path(folder), context.scratch)
        finally:  # otherwise new voxels would be cached under the old ones' fingerprint
            require_unchanged(source, case)
        context.results.publish(key, record, context.results.upload(key, Path(folder)))
    log.info("prepared", scan=case.id, refusal=record.refusal)


def _prepare_or_refuse(
    case: Case, paths: list[Path], folder: Path, preparer: Preparer
) -> ScanRecord:
    """Prepare a scan, and return its record or its refusal.

    A refusal is cached for good, and readers take a failing disk for a damaged file. So it counts
    only if it comes again after every byte was read without an error.
    """

    def prepare() -> ScanRecord:
        sample, record = preparer.prepare(*case.image_and_mask(paths))
        sample.save(folder)
        return record

    with suppress(RefusalError):
        return prepare()
    for path in paths:
        try:
            hash_file(path)
        except OSError as error:
            raise HilumError(
                f"{path} cannot be read: {error.strerror}. Check its disk and permissions."
            ) from None
    try:
        return prepare()
    except RefusalError as refusal:
        if NO_SPACE_WORDS.search(str(refusal)):
            raise OSError(str(refusal)) from None
        return ScanRecord(refusal=str(refusal))


def _redact_record(record: ScanRecord, case: Case) -> ScanRecord:
    """Mask the patient's name where a reader quotes the name of a file."""
    refusal = record.refusal and redact_message(record.refusal, case.private_words)
    notes = [redact_message(note, case.private_words) for note in record.notes]
    return record.model_copy(update={"refusal": refusal, "notes": notes})


def require_unchanged(source: Store, case: Case) -> None:
    """Fail if the scan's files are no longer those that were indexed."""
    with redact_case_errors(case.private_words), suppress(FileNotFoundError):
        if [source.entry(file).stamp for file in case.files] == case.stamps:
            return
    raise HilumError(
        f"{case.title} changed after it was indexed. Start the run again.", "SourceChanged"
    )
