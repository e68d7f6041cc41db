"""Finding a source's tables, wherever its archives put them."""

from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath
from typing import TypeVar

from hilum.errors import RefusalError, list_few
from hilum.formats.findings import refuse_misspelt_ids
from hilum.formats.tables import LARGEST_TABLE_BYTES, TABLE_SUFFIXES
from hilum.imaging.geometry import Spheres
from hilum.store import Store

SCAN_LISTS = ["seriesuids", "scans"]

Value = TypeVar("Value")


def find_tables(names: list[str], keys: Collection[str]) -> list[str]:
    """Return the keys of the tables with one of these names, in any folder and format."""
    endings = tuple(f"/{name}{suffix}" for name in names for suffix in TABLE_SUFFIXES)
    return [key for key in keys if f"/{key.lower()}".endswith(endings)]


class SourceTables:
    """A reader that finds tables by their usual names, and records the keys that it used."""

    def __init__(self, source: Store, keys: Collection[str], scans: Collection[str]) -> None:
        self._source, self._keys, self._scans = source, keys, scans
        self.used: list[str] = []

    def read(
        self,
        setting: str,
        given: str | None,
        usual_names: list[str],
        reader: Callable[[str, bytes], dict[str, Value]],
    ) -> dict[str, Value]:
        """Read the table that `setting` gives, or else one with a usual name. Copies must agree."""
        keys = self.find(setting, given, usual_names)
        if not keys:
            return {}
        name, content = self.content(keys[0])
        table = reader(name, content)
        if any(_rows(reader(*self.content(key))) != _rows(table) for key in keys[1:]):
            raise RefusalError(
                f"{self._source.uri} has tables that differ: {list_few(keys)}. "
                f"Say which to use with data.{setting}."
            )
        refuse_misspelt_ids(name, content, table.keys(), self._scans)
        self.used.append(keys[0])
        return table

    def find(self, setting: str, given: str | None, usual_names: list[str]) -> list[str]:
        """Return the key that a setting gives, or else those with one of the usual names."""
        keys = find_tables(usual_names, self._keys)
        if given is not None:
            # Only a listed file will do, so that no path leads out of the source.
            keys = [str(PurePosixPath(given))]
            if keys[0] not in self._keys:
                raise RefusalError(f"data.{setting}: {self._source.uri} has no file {given}.")
        return keys

    def content(self, key: str) -> tuple[str, bytes]:
        return self._source.uri_for(key), self._source.read(key, LARGEST_TABLE_BYTES + 1)


def _rows(table: Mapping[str, object]) -> dict[str, object]:
    """Return a table's content in a form that compares equal whatever its format and order."""
    return {
        scan: sorted(value.rows().tolist()) if isinstance(value, Spheres) else value
        for scan, value in table.items()
    }
