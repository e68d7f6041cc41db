"""Reading scans from a run's sources, as they were when the run was indexed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.redaction import redact_case_errors
from hilum.errors import HilumError
from hilum.store import Entry, Store, open_store
from hilum.store.requests import is_bucket

# Small scans are downloaded together, up to these limits.
GROUP_BYTES, GROUP_SCANS = 16 << 20, 256

FileOpener = Callable[[], AbstractContextManager[list[Path]]]


def fetch_sources(
    manifest: Manifest, scans: Iterable[str], scratch: Path
) -> Iterator[tuple[Case, FileOpener]]:
    """Yield each case, with a context that has its local paths until the next case is taken.

    That context fails if the files have changed, or else new voxels would be cached under the old
    ones' fingerprint.
    """
    open_source = cache(open_store)
    for cases in _group(manifest.cases[scan] for scan in scans):
        source = open_source(manifest.get_source_uri(cases[0]))
        with TemporaryDirectory(dir=scratch) as copies:
            root = _fetch(source, cases, Path(copies))
            for case in cases:
                yield case, partial(_open_files, source, case, root)


def list_entries(case: Case) -> list[Entry]:
    return [Entry(*file) for file in zip(case.files, case.stamps, strict=True)]


def count_source_bytes(case: Case) -> int:
    return sum(entry.size_bytes for entry in list_entries(case))


def _group(cases: Iterable[Case]) -> Iterator[list[Case]]:
    group: list[Case] = []
    size_bytes = 0
    for case in cases:
        size_bytes += (own_bytes := count_source_bytes(case))
        is_full = size_bytes > GROUP_BYTES or len(group) == GROUP_SCANS
        if group and (is_full or case.source != group[0].source):
            yield group
            group, size_bytes = [], own_bytes
        group.append(case)
    if group:
        yield group


def _fetch(source: Store, cases: list[Case], copies: Path) -> Path:
    entries = {entry: None for case in cases for entry in list_entries(case)}
    with redact_case_errors({word for case in cases for word in case.private_words}):
        try:
            return source.fetch_versions(list(entries), copies)
        except FileNotFoundError:
            for case in cases:
                _require_unchanged(source, case)
            raise


@contextmanager
def _open_files(source: Store, case: Case, root: Path) -> Iterator[list[Path]]:
    with redact_case_errors(case.private_words):
        try:
            yield [root / key for key in case.files]
        finally:
            if not is_bucket(source):  # its files were read in place
                _require_unchanged(source, case)


def _require_unchanged(source: Store, case: Case) -> None:
    with suppress(FileNotFoundError):
        if [source.entry(file).stamp for file in case.files] == case.stamps:
            return
    raise HilumError(
        f"{case.title} changed after it was indexed. Start the run again.", "SourceChanged"
    )
