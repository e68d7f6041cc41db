"""What an import keeps at its target, beside the data."""

import hashlib
import time
from collections.abc import Iterable

from pydantic import BaseModel

from hilum.datasets.arrivals import Arrival
from hilum.datasets.discovery import UNFINISHED_IMPORT
from hilum.store import Entry, Store

RECEIPTS_FILE = ".hilum-receipts"
SAVE_EVERY_S = 10


class Notice(BaseModel):
    note: str = "`hilum import` has not finished copying these files. Run it again."
    files: set[str]
    replacing: set[str]  # those of them that had other content


class Receipts:
    """Which files are known to equal their sources. Without one, the two are only read again."""

    def __init__(self, target: Store) -> None:
        self._target, self._saved_at = target, time.monotonic()
        self._digests = set((target.read_if_present(RECEIPTS_FILE) or b"").split())
        self._saved_count = len(self._digests)

    def has(self, arrival: Arrival, landed: Entry) -> bool:
        return _digest(arrival.stamp, *landed) in self._digests

    def add(self, arrival: Arrival, landed: Entry) -> None:
        self._digests.add(_digest(arrival.stamp, *landed))
        if time.monotonic() - self._saved_at > SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        if len(self._digests) > self._saved_count:
            self._target.write(RECEIPTS_FILE, b"\n".join(self._digests))
        self._saved_at, self._saved_count = time.monotonic(), len(self._digests)


def post_notice(target: Store, notice: Notice) -> None:
    """Runs refuse a source that has one, since half a DICOM series looks like a whole scan."""
    name = f"{UNFINISHED_IMPORT}{_digest(*sorted(notice.files)).decode()}.json"
    target.write(name, notice.model_dump_json(indent=1).encode())


def notices_among(target: Store, keys: Iterable[str]) -> dict[str, Notice]:
    found = {key: target.read_if_present(key) for key in keys if key.startswith(UNFINISHED_IMPORT)}
    return {key: Notice.model_validate_json(text) for key, text in found.items() if text}


def remove_met_notices(target: Store, imported: set[str]) -> None:
    """Any import may have brought their new files, but one to replace is there either way."""
    present = {entry.key for entry in target.entries()}
    for key, notice in notices_among(target, present).items():
        if notice.files <= present and notice.replacing <= imported:
            target.delete(key)


def _digest(*words: str) -> bytes:
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:20].encode()
