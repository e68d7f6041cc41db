"""Reading the files that a step stored for one scan, as a result of its own or in a pack."""

import hashlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from threading import Lock

from hilum.datasets.manifest import ScanRecord
from hilum.pipeline.packs import DATA_FILE, Contents, PackedScan, read_contents
from hilum.pipeline.results import DamagedError, ResultStore

READS_BEFORE_WHOLE = 4  # of single scans, after which their neighbours will likely be wanted too
KEPT_BYTES = 256 << 20


class ScanFiles:
    def __init__(self, results: ResultStore) -> None:
        self._results, self._store = results, results.store
        self.contents: dict[str, Contents] = {}  # of the packs that were read
        self._kept: dict[str, bytes] = {}  # the data of the packs that were read last
        self._reads, self._keeping = Counter[str](), Lock()

    def read_contents(self, pack: str) -> Contents:
        if pack not in self.contents:
            self.contents[pack] = read_contents(self._results, pack)
        return self.contents[pack]

    def fetch(self, record: ScanRecord, scratch: Path, *names: str) -> Path:
        """Return a local folder with the files `names`, or all files, checked by their hashes.

        It is below `scratch`, unless the files lie in a folder store as they are.
        """
        if not record.pack:
            return self._results[record.key].files.fetch(self._store, scratch, *names)
        self.unpack(record, folder := scratch / record.key)
        return folder

    def unpack(self, record: ScanRecord, folder: Path) -> None:
        """Write the files of a packed scan into `folder`."""
        scan = self._find_packed(record)
        key = self._results[record.pack].files.key(DATA_FILE)
        data, start = b"", 0
        with suppress(FileNotFoundError):
            data = self._read(key, scan) if scan.size_bytes else b""
        folder.mkdir(parents=True, exist_ok=True)
        for name, size_bytes, sha256 in scan.files:
            content, start = data[start : start + size_bytes], start + size_bytes
            if hashlib.sha256(content).hexdigest() != sha256:
                raise DamagedError(self._store.uri_for(key), self._store.uri_for(record.pack))
            (folder / name).write_bytes(content)

    def find_hashes(self, record: ScanRecord) -> dict[str, str]:
        """Return the SHA-256 of each file, by its name."""
        if record.pack:
            return {file.name: file.sha256 for file in self._find_packed(record).files}
        return self._results[record.key].files.sha256

    def measure_bytes(self, record: ScanRecord) -> int:
        if record.pack:
            return self._find_packed(record).size_bytes
        files = self._store.entries(self._results[record.key].files.prefix)
        return sum(file.size_bytes for file in files)

    def _find_packed(self, record: ScanRecord) -> PackedScan:
        return self.read_contents(record.pack)[record.key]

    def _read(self, key: str, scan: PackedScan) -> bytes:
        """Read a scan's part of a pack, or the whole pack if it is asked for again and again."""
        if (whole := self._kept.get(key)) is None:
            self._reads[key] += 1
            if self._reads[key] <= READS_BEFORE_WHOLE:
                return self._store.read_part(key, scan.offset, scan.size_bytes)
            whole, self._reads[key] = self._store.read(key), 0
            with self._keeping:
                self._kept[key] = whole
                while sum(map(len, self._kept.values())) > KEPT_BYTES:
                    del self._kept[next(iter(self._kept))]
        return whole[scan.offset : scan.offset + scan.size_bytes]
