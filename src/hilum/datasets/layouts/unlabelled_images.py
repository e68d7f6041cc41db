"""Listing the inputs of a classifier's prediction: a folder, one file, or a table with masks."""

import posixpath
from collections import defaultdict
from collections.abc import Set
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hilum.datasets.case_redaction import redact_cases
from hilum.datasets.discovery import FileMetadata, describe_ignored_files, list_visible_entries
from hilum.datasets.layouts.image_cases import (
    build_picture_case,
    drop_auxiliary_files,
    find_volume_cases,
    read_image_metadata,
)
from hilum.datasets.layouts.image_tables import read_table_cases
from hilum.datasets.manifest import Case
from hilum.datasets.redaction import redact_source_errors
from hilum.errors import RefusalError
from hilum.formats.tables import LARGEST_TABLE_BYTES, TABLE_SUFFIXES, read_table
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.memo import recall
from hilum.store import Store, open_parent, open_store
from hilum.telemetry import log


class InputCase(NamedTuple):
    given: str  # the source, as the user wrote it
    source: Store
    case: Case

    @property
    def path(self) -> str:
        return posixpath.join(self.given, self.case.id)


def list_input_cases(
    uri: str, out: Path | None, results: Set[Path] = frozenset()
) -> list[InputCase]:
    """List an input's cases, each picture as one.

    Heat maps in `out` are passed over, and so are the real paths in `results` within a folder.
    """
    with redact_source_errors(source := open_store(uri)):
        entries = list_visible_entries(source)
    if not entries:
        return _list_file(uri)
    if out:
        entries = [e for e in entries if not source.uri_for(e.key).startswith(f"{out}/heat-maps/")]
    if results:
        entries = [e for e in entries if Path(source.uri_for(e.key)).resolve() not in results]
    with redact_source_errors(source):
        files = read_image_metadata(source, {}, entries)
        cases = _list_pictures(files) + drop_auxiliary_files(find_volume_cases(source, files))
    redact = redact_cases(source, cases, files)
    listed = _finish(uri, uri, source, cases, files)
    if others := describe_ignored_files(cases, files.keys()):
        log.warning("passed over", input=uri, detail=redact(others))
    return listed


def _list_file(uri: str) -> list[InputCase]:
    """List the cases of a table, or the case that another file belongs to."""
    source, key = open_parent(uri)
    try:
        entry = source.entry(key)
    except (FileNotFoundError, IsADirectoryError):
        raise RefusalError(f"{uri} does not exist or is empty.") from None
    with redact_source_errors(source):
        if is_image(key):
            cases = _list_pictures(files := read_image_metadata(source, {}, [entry]))
        elif key.lower().endswith(TABLE_SUFFIXES):
            files = read_image_metadata(source, {})
            table = read_table(uri, source.read(key, LARGEST_TABLE_BYTES + 1), ["image"])
            cases = read_table_cases(source, key, table, files)
            redact_cases(source, cases, files)
        else:
            listing = partial(_list_volumes, source, is_volume := bool(scan_suffix(key)))
            files, by_file = recall(("volumes", source.uri, is_volume), listing)
            cases = by_file.get(key, [])
    return _finish(uri, posixpath.dirname(uri), source, cases, files)


def _list_volumes(
    source: Store, may_be_incomplete: bool
) -> tuple[dict[str, FileMetadata], dict[str, list[Case]]]:
    """Return the files that lie in the folder itself, and the cases that each belongs to.

    A folder may be incomplete for a volume's file, which is refused if it lacks a side file.
    """
    entries = source.entries() if may_be_incomplete else list_visible_entries(source)
    files = read_image_metadata(source, {}, [entry for entry in entries if "/" not in entry.key])
    redact_cases(source, cases := find_volume_cases(source, files), files)
    by_file = defaultdict(list)
    for case in cases:
        for key in case.files:
            by_file[key].append(case)
    return files, by_file


def _list_pictures(files: dict[str, FileMetadata]) -> list[Case]:
    return [build_picture_case(key, [key]) for key in files if is_image(key)]


def _finish(
    uri: str, given: str, source: Store, cases: list[Case], files: dict[str, FileMetadata]
) -> list[InputCase]:
    if not cases:
        raise RefusalError(f"{uri} holds no image, volume or diffusion series.")
    by_id = sorted(cases, key=lambda case: case.id)
    return [InputCase(given, source, add_stamps(source, case, files)) for case in by_id]


def add_stamps(source: Store, case: Case, files: dict[str, FileMetadata]) -> Case:
    """Return the case with its files' stamps, by which a changed input is noticed."""
    if case.refusal:
        return case
    stamps = [(files.get(key) or source.entry(key)).stamp for key in case.files]
    return case.model_copy(update={"stamps": stamps})
