"""Packs: the results of many small scans, stored as one result so that they cost few requests."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pydantic import RootModel, TypeAdapter

from hilum.pipeline.results import ResultStore
from hilum.pipeline.step import digest

PACKS = "steps/pack"
DATA_FILE, CONTENTS_FILE = "data.bin", "contents.json"
FAMILY_DIGITS = 8
FULL_AT_BYTES, FULL_AT_SCANS = 32 << 20, 2000
FULL_AFTER_S = 60  # the most work that a killed step loses


class PackedFile(NamedTuple):
    name: str
    size_bytes: int
    sha256: str


class PackedScan(NamedTuple):
    summary: dict[str, Any]
    offset: int  # in the pack's data, where its files follow each other
    files: list[PackedFile]

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)


Contents = dict[str, PackedScan]  # by the key that the scan would have as a result of its own
CONTENTS = TypeAdapter(Contents)


def read_contents(results: ResultStore, pack: str) -> Contents:
    return CONTENTS.validate_json(results.read(results[pack].files.key(CONTENTS_FILE)))


def list_packs(results: ResultStore, family: object) -> Iterator[str]:
    """Yield the keys of the packs that were made with the same settings, or `family`."""
    return (key for key in results.list_done(PACKS) if key.startswith(_key_prefix(family)))


class PackWriter:
    """Scans' results that wait in memory until they fill a pack."""

    def __init__(self, results: ResultStore, family: object, scratch: Path) -> None:
        self._results, self._prefix, self._scratch = results, _key_prefix(family), scratch
        self._contents: Contents = {}
        self._data, self._begun = bytearray(), time.monotonic()

    def add(self, key: str, summary: dict[str, Any], paths: list[Path]) -> None:
        self._contents[key] = scan = PackedScan(summary, len(self._data), [])
        for path in paths:
            self._data += (data := path.read_bytes())
            scan.files.append(PackedFile(path.name, len(data), hashlib.sha256(data).hexdigest()))
        if (
            len(self._data) >= FULL_AT_BYTES
            or len(self._contents) >= FULL_AT_SCANS
            or time.monotonic() - self._begun >= FULL_AFTER_S
        ):
            self.publish()

    def publish(self) -> None:
        """Store the waiting scans, if there are any, and begin a new pack."""
        if self._contents:
            key = self._prefix + digest(sorted(self._contents))[FAMILY_DIGITS:]
            with TemporaryDirectory(dir=self._scratch) as folder:
                Path(folder, DATA_FILE).write_bytes(self._data)
                Path(folder, CONTENTS_FILE).write_bytes(CONTENTS.dump_json(self._contents))
                self._results.publish(key, RootModel({}), self._results.upload(key, Path(folder)))
        self._contents, self._data, self._begun = {}, bytearray(), time.monotonic()


def _key_prefix(family: object) -> str:
    return f"{PACKS}/{digest(family)[:FAMILY_DIGITS]}"
