"""What every preprocess step does. Each scan is cached, and the last shard to end lists all."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.discovery import local_files
from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Case, ScanRecord
from hilum.errors import NO_SPACE_WORDS, HilumError, RefusalError
from hilum.pipeline.step import step_key
from hilum.steps.context import Context
from hilum.steps.refusals import summary_of
from hilum.store import Store, open_store
from hilum.store.folder import sha256_of
from hilum.telemetry import log

# Takes a case, its files and a folder to write to. It may raise RefusalError.
Preparer = Callable[[Case, list[Path], Path], ScanRecord]
Preparation = tuple[Callable[[Case], object], Preparer]  # as `prepare_share` takes them


def prepared_key(task: str, inputs: object) -> str:
    return step_key("prepare", task, inputs)


def prepare_share(
    context: Context, inputs_of: Callable[[Case], object], prepare: Preparer
) -> dict[str, ScanRecord] | None:
    """Every case's record, once all shards are done. `inputs_of` gives all that `prepare` reads."""
    cases, opened = context.manifest.cases, cache(open_store)
    keys = {
        scan: prepared_key(context.spec.task, inputs_of(case))
        for scan, case in cases.items()
        if not case.refusal
    }

    def work(scan: str) -> None:
        source = opened(context.manifest.source_of(cases[scan]))
        _prepare(context, source, cases[scan], keys[scan], prepare)

    if not context.do_share(keys, work):
        return None
    return {
        scan: ScanRecord.model_validate(context.results[keys[scan]].summary | {"key": keys[scan]})
        if scan in keys
        else ScanRecord(refusal=case.refusal)
        for scan, case in cases.items()
    }


def publish_records(context: Context, records: dict[str, ScanRecord]) -> None:
    (context.output / RECORDS_FILE).write_bytes(RECORDS.dump_json(records))
    context.publish(summary_of(context.manifest, records))


def _prepare(context: Context, source: Store, case: Case, key: str, prepare: Preparer) -> None:
    with TemporaryDirectory(dir=context.scratch) as folder:
        try:
            with local_files(source, case, context.scratch) as paths:
                record = _record(case, paths, Path(folder), prepare)
        finally:  # otherwise new voxels would be cached under the old ones' fingerprint
            _require_unchanged(source, case)
        context.results.publish(key, record, context.results.upload(key, Path(folder)))
    log.info("prepared", scan=case.id, refusal=record.refusal)


def _record(case: Case, paths: list[Path], folder: Path, prepare: Preparer) -> ScanRecord:
    """A refusal is cached for good, and readers take a failing disk for a damaged file.

    So it counts only if it comes again after every byte was read without an error.
    """
    with suppress(RefusalError):
        return prepare(case, paths, folder)
    for path in paths:
        try:
            sha256_of(path)
        except OSError as error:
            raise HilumError(
                f"{path} cannot be read: {error.strerror}. Check its disk and permissions."
            ) from None
    try:
        return prepare(case, paths, folder)
    except RefusalError as refusal:
        if NO_SPACE_WORDS.search(str(refusal)):
            raise OSError(str(refusal)) from None
        return ScanRecord(refusal=str(refusal))


def _require_unchanged(source: Store, case: Case) -> None:
    with suppress(FileNotFoundError):
        if [source.entry(file).stamp for file in case.files] == case.stamps:
            return
    raise HilumError(
        f"{case.title} changed after it was indexed. Start the run again.", "SourceChanged"
    )
