"""Copying folders, files and archives to a target. It may be killed at any point and run again."""

import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hilum.datasets.importing.archives import UnreadableError
from hilum.datasets.importing.source_files import SourceFile, list_source_files, refuse_mixing
from hilum.datasets.importing.state import (
    ChecksumCache,
    read_markers,
    remove_finished_markers,
    write_markers,
)
from hilum.datasets.parallel_files import map_files
from hilum.datasets.redaction import Redactor, redact_errors
from hilum.errors import RefusalError, list_few, pluralise
from hilum.imaging.io.limits import HEADER_BYTES
from hilum.store import Entry, Store
from hilum.store.base import PART_BYTES, hash_stream

PARALLEL_FILES = 8


class ImportSummary(NamedTuple):
    copied: int
    copied_bytes: int
    replaced: int  # of those copied
    already_there: int
    passed_over: int


def import_files(sources: Sequence[str], target: Store, *, replace: bool = False) -> ImportSummary:
    """Copy `sources` to `target`. Every check that needs no unpacking comes before any write."""
    require_folder(target)
    refuse_mixing(sources)
    given = [
        source_file for source in sources for source_file in list_source_files(source, target.uri)
    ]
    by_key = {source_file.key: source_file for source_file in given}
    with redact_errors(
        Redactor(by_key, lambda key: _read_first_bytes(by_key[key]), target.uri).redact
    ):
        return _import(given, target, replace)


def require_folder(target: Store) -> None:
    if Path(target.uri).is_file() or target.uri.lower().endswith(".zip"):
        raise RefusalError(f"{target.uri} is a file. End the command with a folder or a bucket.")


def _import(given: list[SourceFile], target: Store, replace: bool) -> ImportSummary:
    wanted = _deduplicate_by_key(
        [source_file for source_file in given if not source_file.is_ignored]
    )
    present = {entry.key: entry for entry in target.entries()}
    keys = {source_file.key for source_file in wanted}
    _refuse_files_as_folders(keys, present.keys(), target)

    checksums = ChecksumCache(target)
    differing = _find_changed(
        [one for one in wanted if one.key in present], present, target, checksums
    )
    if differing and not replace:
        raise RefusalError(
            f"{target.uri} has other content at {list_few([one.key for one in differing])}. "
            "Nothing was copied. Import to another place, or pass --replace to overwrite it."
        )
    pending = [source_file for source_file in wanted if source_file.key not in present] + differing
    if any(marker.files & keys for marker in read_markers(target, present).values()):
        _discard_leftovers(target, keys, pending)
    if pending:
        to_replace = {source_file.key for source_file in differing}
        target.require_conditional_writes()  # before a marker can be left behind
        write_markers(target, (source_file.key for source_file in pending), to_replace)
        _copy_all(pending, to_replace, target, checksums)
    checksums.save()
    remove_finished_markers(target, keys)
    return ImportSummary(
        copied=len(pending),
        copied_bytes=sum(source_file.size_bytes for source_file in pending),
        replaced=len(differing),
        already_there=len(wanted) - len(pending),
        passed_over=sum(source_file.is_ignored for source_file in given),
    )


def _deduplicate_by_key(source_files: list[SourceFile]) -> list[SourceFile]:
    firsts: dict[str, SourceFile] = {}
    for source_file in source_files:
        first = firsts.setdefault(source_file.key, source_file)
        if first.stamp != source_file.stamp and _sha256(first) != _sha256(source_file):
            raise RefusalError(
                f"{first.title} and {source_file.title} differ, and both would be copied to "
                f"{source_file.key}. Import the folder that holds both, or each to a place of its "
                "own."
            )
    return list(firsts.values())


def _refuse_files_as_folders(new: Collection[str], old: Collection[str], target: Store) -> None:
    def folders(keys: Collection[str]) -> set[str]:
        innermost = set(map(posixpath.dirname, keys))
        return innermost | {str(outer) for one in innermost for outer in PurePosixPath(one).parents}

    if clashes := folders(new).intersection([*new, *old]) | folders(old).intersection(new):
        raise RefusalError(
            f"{target.uri_for(min(clashes))} would be both a file and a folder. Rename one of them."
        )


def _find_changed(
    source_files: list[SourceFile],
    present: dict[str, Entry],
    target: Store,
    checksums: ChecksumCache,
) -> list[SourceFile]:
    def is_same(source_file: SourceFile) -> bool:
        has_its_size = source_file.size_bytes == present[source_file.key].size_bytes
        return has_its_size and _sha256(source_file) == target.sha256(source_file.key)

    differing = []
    unknown = [
        source_file
        for source_file in source_files
        if not checksums.has(source_file, present[source_file.key])
    ]
    for source_file, same in map_files("comparing MB", is_same, unknown, PARALLEL_FILES):
        if same:
            checksums.add(source_file, present[source_file.key])
        else:
            differing.append(source_file)
    return differing


def _discard_leftovers(target: Store, keys: set[str], pending: list[SourceFile]) -> None:
    """Remove this import's unfinished writes. Another import may be at work in other folders."""
    folders = set(map(posixpath.dirname, keys))
    large = [source_file.key for source_file in pending if source_file.size_bytes >= PART_BYTES]
    with suppress(RefusalError):  # a bucket's policy may allow writing, but not this
        for leftover in list(target.unfinished("", large)):
            is_own_draft = not leftover.upload and posixpath.dirname(leftover.key) in folders
            if is_own_draft or leftover.key in keys:
                target.discard(leftover)


def _copy_all(
    pending: list[SourceFile], to_replace: set[str], target: Store, checksums: ChecksumCache
) -> None:
    """Copy the files in parallel, and report damaged ones only after the others are copied."""
    refusals = []
    copy = partial(_copy, target, to_replace)
    try:
        for source_file, copied_entry in map_files("copying MB", copy, pending, PARALLEL_FILES):
            if isinstance(copied_entry, Entry):
                checksums.add(source_file, copied_entry)
            else:
                refusals.append(copied_entry)
    except KeyboardInterrupt:
        checksums.save()
        raise
    if refusals:
        checksums.save()
        copied = pluralise(len(pending) - len(refusals), "file was", "files were")
        raise RefusalError(
            f"{refusals[0]} {copied} copied and {pluralise(len(refusals), 'was', 'were')} not; "
            "the same command will add the rest."
        )


def _copy(target: Store, to_replace: set[str], source_file: SourceFile) -> Entry | RefusalError:
    key = source_file.key
    try:
        with source_file.open() as content:
            is_written = target.stream(
                key, content, source_file.size_bytes, replace=key in to_replace
            )
        if not is_written and _sha256(source_file) != target.sha256(key):
            return RefusalError(
                f"{target.uri_for(key)} has appeared meanwhile, with other content."
            )
    except UnreadableError as refusal:
        return refusal
    return target.entry(key)


def _read_first_bytes(source_file: SourceFile) -> bytes:
    with source_file.open() as content:
        return content.read(HEADER_BYTES)


def _sha256(source_file: SourceFile) -> str:
    with source_file.open() as content:
        return hash_stream(content)
