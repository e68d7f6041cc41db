"""The one interface to folders and buckets. Keys are relative and use forward slashes."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

MAKE_ROOM = "Make room in the store and run again; finished steps are kept."
PART_BYTES = 8 << 20  # as in boto3 and the AWS CLI


class Entry(NamedTuple):
    key: str
    stamp: str  # changes whenever the content does, and sometimes when it does not

    @property
    def size_bytes(self) -> int:
        """The file's size, with which every store begins a stamp."""
        return int(self.stamp.partition(":")[0])


class Unreachable(NamedTuple):
    """A name in a folder behind which there may be data that cannot be read."""

    key: str
    cause: str  # follows the name in a sentence
    is_link: bool


class ObjectInfo(NamedTuple):
    """The size and age of an object, or of what an unfinished write has left."""

    key: str
    size: int
    written: datetime
    upload: str | None = None  # the id of a bucket's unfinished multipart upload


class Store(ABC):
    """A folder or bucket. A missing key raises FileNotFoundError, and writes are atomic."""

    uri: str
    discards_at_once = 1

    def uri_for(self, key: str) -> str:
        return f"{self.uri}/{key}"

    @abstractmethod
    def entries(self, folder: str = "") -> Iterator[Entry]:
        """Yield every file below `folder`, at any depth."""

    def walk(self) -> Iterator[Entry | Unreachable]:
        """Yield all entries, and also what `entries` passes over because it cannot be reached."""
        return self.entries()

    @abstractmethod
    def entry(self, key: str) -> Entry: ...

    @abstractmethod
    def fingerprint(self, entry: Entry) -> str:
        """Return the SHA-256 of the content, for a caller to keep under the entry's stamp."""

    @abstractmethod
    def read(self, key: str, first_bytes: int | None = None) -> bytes: ...

    @abstractmethod
    def read_part(self, key: str, offset: int, size_bytes: int) -> bytes:
        """Return so many bytes, at least one, from `offset` on, or those that there are."""

    def peek(self, entry: Entry, first_bytes: int) -> tuple[bytes, str | None]:
        """Return a file's first bytes, and its fingerprint if that needs no more reading."""
        start = self.read(entry.key, first_bytes)
        return start, hash_if_whole(entry, start, first_bytes)

    @abstractmethod
    def write(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is absent. Of several writers, exactly one gets True."""

    def require_conditional_writes(self) -> None:  # noqa: B027
        """Refuse a store in which `create` would overwrite."""

    @abstractmethod
    def upload(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def stream(self, key: str, content: IO[bytes], size_bytes: int, *, replace: bool) -> bool:
        """Act as `create`, or with `replace` as `write`. Write nothing if `content` fails."""

    @abstractmethod
    def sha256(self, key: str) -> str:
        """Return the SHA-256 of an object, reading it a part at a time."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete an object. A missing key is not an error."""

    @abstractmethod
    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        """Return a local folder that holds the keys. Any copies are made in `scratch`, once."""

    def fetch_versions(self, entries: Sequence[Entry], scratch: Path) -> Path:
        """Act as `fetch`, but raise FileNotFoundError for a copy that has another stamp."""
        return self.fetch([entry.key for entry in entries], scratch)

    @abstractmethod
    def inventory(self, folder: str) -> Iterator[ObjectInfo]:
        """Yield the size and age of every file below `folder`."""

    @abstractmethod
    def unfinished(self, folder: str, likely_keys: Sequence[str] = ()) -> Iterator[ObjectInfo]:
        """Yield the unfinished writes below `folder`. MinIO lists only those to `likely_keys`."""

    @abstractmethod
    def discard(self, *infos: ObjectInfo) -> None:
        """Delete up to `discards_at_once` objects or unfinished writes, in any order."""

    @abstractmethod
    def prune(self, folder: str) -> None:
        """Remove the empty folders at and below `folder`, in which nobody may be writing."""

    def read_if_present(self, key: str) -> bytes | None:
        try:
            return self.read(key)
        except FileNotFoundError:
            return None


def hash_if_whole(entry: Entry, start: bytes, asked_bytes: int) -> str | None:
    is_whole = len(start) == entry.size_bytes < asked_bytes
    return hashlib.sha256(start).hexdigest() if is_whole else None


def hash_stream(content: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while part := content.read(PART_BYTES):
        digest.update(part)
    return digest.hexdigest()
