"""The preprocess step. Each scan is cached, and the last shard to end lists them all."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Case, ScanRecord
from hilum.errors import NO_SPACE_WORDS, HilumError, RefusalError
from hilum.imaging.privacy import redact_message
from hilum.pipeline.step import step_key
from hilum.store.folder import hash_file
from hilum.task import Preparer, Task
from hilum.telemetry import log
from hilum.worker.applied_model import AppliedModel
from hilum.worker.context import Context
from hilum.worker.refusals import summarise_preprocessing
from hilum.worker.shards import ScanWork, process_shard
from hilum.worker.source_files import FileOpener, fetch_sources


def preprocess(context: Context) -> None:
    if context.step.applies_model:
        applied = AppliedModel(context)
        manifest, preparer = applied.manifest, context.task.data.prediction_preparer(applied.card)
    else:
        manifest = context.manifest
        preparer = context.task.data.training_preparer(context.spec.settings)

    cases = manifest.cases
    keys = list_prepared_keys(context.task, preparer, cases.values())

    def work(scans: list[str]) -> Iterator[ScanWork]:
        for case, open_files in fetch_sources(manifest, scans, context.scratch):
            yield case.id, partial(prepare, case, open_files)

    def prepare(case: Case, open_files: FileOpener, folder: Path) -> ScanRecord:
        with open_files() as paths:
            record = prepare_case(case, paths, preparer, folder)
        log.info("prepared", scan=case.id, refusal=record.refusal)
        return record

    if (stored := process_shard(context, keys, preparer.settings, work, ScanRecord)) is None:
        return
    records = {
        scan: _redact_record(stored[scan], case)
        if scan in stored
        else ScanRecord(refusal=case.refusal)
        for scan, case in cases.items()
    }
    preparer.check(context, list(cases.values()), records)
    (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
    context.publish(summarise_preprocessing(manifest, records))


def list_prepared_keys(task: Task, preparer: Preparer, cases: Iterable[Case]) -> dict[str, str]:
    """Return the key of each scan that is not refused, by its id."""
    accepted = (case for case in cases if not case.refusal)
    return {c.id: step_key("prepare", task.name, preparer.cache_inputs(c)) for c in accepted}


def prepare_case(case: Case, paths: list[Path], preparer: Preparer, folder: Path) -> ScanRecord:
    """Prepare one scan into `folder`. If it is refused, the record says why."""
    return _redact_record(_prepare_or_refuse(case, paths, folder, preparer), case)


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
    if not case.private_words:
        return record
    refusal = record.refusal and redact_message(record.refusal, case.private_words)
    notes = [redact_message(note, case.private_words) for note in record.notes]
    return record.model_copy(update={"refusal": refusal, "notes": notes})
