"""Reading a source's list of the pictures that show a lesion, such as CC-CCII's."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from hilum.datasets.layouts.image_tables import resolve_path
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.formats.tables import (
    LARGEST_TABLE_BYTES,
    TABLE_SUFFIXES,
    OtherTableError,
    Table,
    read_table,
)
from hilum.imaging.io.images import is_image
from hilum.store import Store

LIST_NAME = re.compile(r"lesions?[-_ ]?slices\.\w+", re.IGNORECASE)
COLUMNS = ("imgpath", "image", "path")


def is_lesion_list(key: str) -> bool:
    return bool(LIST_NAME.fullmatch(key)) and key.lower().endswith(TABLE_SUFFIXES)


def mark_lesion_slices(source: Store, lists: Iterable[str], cases: list[Case]) -> list[str]:
    """Give each case the names of its pictures that the lists have, and return notes."""
    owners = {key: c for c in cases for key in c.files if is_image(key) and key != c.mask}
    notes = []
    for key in lists:
        table = _read(source.uri_for(key), source.read(key, LARGEST_TABLE_BYTES + 1))
        listed = {resolve_path(source, key, text) for text in table.texts(*COLUMNS) if text}
        if not (found := listed & owners.keys()):
            raise RefusalError(
                f"{source.uri_for(key)} names no picture of this source. Give paths from the "
                "source's folder, as in NCP/17/2/0034.png, or move the list away."
            )
        for path in sorted(found):
            owners[path].lesion_slices.append(PurePosixPath(path).name)
        scans = len({owners[path].id for path in found})
        notes.append(f"{key} marks {len(found)} slices of {scans} scans as showing a lesion.")
        if absent := len(listed - found):
            notes.append(f"{absent} more that it names are not in the source.")
    return notes


def _read(name: str, content: bytes) -> Table:
    for column in COLUMNS:
        try:
            return read_table(name, content, [column])
        except OtherTableError:
            continue
    return read_table(name, content, COLUMNS[:1], bare=True)
