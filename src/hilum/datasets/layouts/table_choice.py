"""Telling a source's table of images from the unrelated tables that lie beside it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from hilum.datasets.layouts.image_tables import MASK_COLUMNS, SPLIT_COLUMNS
from hilum.datasets.layouts.lesion_slices import is_lesion_list
from hilum.errors import RefusalError, list_few
from hilum.formats.patient_columns import read_patient_cells
from hilum.formats.tables import (
    LARGEST_TABLE_BYTES,
    TABLE_SUFFIXES,
    OtherTableError,
    Table,
    read_table,
)
from hilum.spec.data import Source
from hilum.store import Store

HEADER_WITHIN_BYTES = 4096
LABELS_NAME = re.compile(r"label|pair|patient|split")
NOTES_NAME = re.compile(r"(?<![a-z])(?:notes?|comments?|remarks?|readme|todo|log|qc)(?![a-z])")


def find_table(
    source: Store, spec: Source, keys: list[str], columns: Sequence[str]
) -> tuple[str, Table | None]:
    """Return the key and content of the source's table of images, passing over unrelated ones."""
    if spec.table:
        if (key := str(PurePosixPath(spec.table))) not in keys:
            raise RefusalError(f"data.table: {source.uri} has no file {spec.table}.")
        return key, read_table(source.uri_for(key), _read_content(source, key), columns)
    at_top = (key for key in keys if "/" not in key and not key.startswith("~$"))  # Excel's locks
    tables = {
        key: table
        for key in at_top
        if key.lower().endswith(TABLE_SUFFIXES)
        and not is_lesion_list(key)
        and (table := _read_if_image_table(source, key, columns))
    }
    tables = {key: t for key, t in tables.items() if not NOTES_NAME.search(key.lower())} or tables
    if len(tables) > 1:
        raise RefusalError(
            f"{source.uri} has the tables {list_few([*tables])}. Set data.table to one."
        )
    return next(iter(tables.items()), ("", None))


def _read_content(source: Store, key: str) -> bytes:
    return source.read(key, LARGEST_TABLE_BYTES + 1)


def _read_if_image_table(source: Store, key: str, columns: Sequence[str]) -> Table | None:
    """Read a table, or return None if it is about something else."""
    stem, content = PurePosixPath(key).stem.lower(), _read_content(source, key)
    if stem == "labels":
        return read_table(source.uri_for(key), content, columns)
    is_notes = NOTES_NAME.search(stem)
    try:
        table = read_table(source.uri_for(key), content, columns)
    except OtherTableError:
        return None
    except RefusalError:
        # To pass over a damaged table of images would lose its patients and sets in silence.
        start = content[:HEADER_WITHIN_BYTES].replace(b"\0", b"").lower()
        has_columns = all(column.encode() in start for column in columns)
        if not is_notes and (has_columns or LABELS_NAME.search(stem)):
            raise
        return None
    is_unrelated = not table.has_header or (is_notes and not _has_metadata_columns(table))
    return None if is_unrelated else table


def _has_metadata_columns(table: Table) -> bool:
    """Tell whether a table gives its images a label, patient, mask or set."""
    columns = (table.texts(name) for name in ("label", *MASK_COLUMNS, *SPLIT_COLUMNS))
    return any(read_patient_cells(table)) or any(map(any, columns))
