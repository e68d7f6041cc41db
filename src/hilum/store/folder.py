"""A store in a local or mounted folder."""

import fnmatch
import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from hilum.errors import NO_SPACE, DiskFullError
from hilum.store.base import MAKE_ROOM, Entry, Held, Store

DRAFTS = f".{'[0-9a-f]' * 32}.draft"


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.uri = str(root)

    def entries(self, folder: str = "") -> Iterator[Entry]:
        if (self.root / folder).is_dir():
            yield from self._walk(self.root / folder, ancestors=frozenset())

    def _walk(self, folder: Path, ancestors: frozenset[Path]) -> Iterator[Entry]:
        """Links are followed, as data sets are often put together from them, but not in circles."""
        if (real := folder.resolve()) in ancestors:
            return
        try:
            paths = sorted(folder.iterdir())
        except FileNotFoundError:  # pruned this moment
            return
        for path in paths:
            if path.name.startswith(".") or path.name == "lost+found":
                continue
            if path.is_dir():
                yield from self._walk(path, ancestors | {real})
            elif path.is_file():
                with suppress(FileNotFoundError):  # deleted this moment
                    yield self.entry(path.relative_to(self.root).as_posix())

    def entry(self, key: str) -> Entry:
        stat = (self.root / key).stat()
        return Entry(key, f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}")

    def fingerprint(self, entry: Entry) -> str:
        return sha256_of(self.root / entry.key)

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        with (self.root / key).open("rb") as file:
            return file.read(first_bytes)

    def write(self, key: str, data: bytes) -> None:
        self.stream(key, io.BytesIO(data), len(data), replace=True)

    def create(self, key: str, data: bytes) -> bool:
        return self.stream(key, io.BytesIO(data), len(data), replace=False)

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as content:
            self.stream(key, content, path.stat().st_size, replace=True)

    def stream(self, key: str, content: IO[bytes], size_bytes: int, *, replace: bool) -> bool:
        with self._draft(key, content) as draft:
            if replace:
                draft.replace(self.root / key)
                return True
            try:
                (self.root / key).hardlink_to(draft)
            except FileExistsError:
                return False
        return True

    def sha256(self, key: str) -> str:
        return sha256_of(self.root / key)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        return self.root

    def inventory(self, folder: str) -> Iterator[Held]:
        return self._held(self.root / entry.key for entry in self.entries(folder))

    def unfinished(self, folder: str, likely_keys: Sequence[str] = ()) -> Iterator[Held]:
        walk = os.walk(self.root / folder)
        return self._held(
            Path(at, name) for at, _, names in walk for name in fnmatch.filter(names, DRAFTS)
        )

    def discard(self, held: Held) -> None:
        self.delete(held.key)

    def prune(self, folder: str) -> None:
        for below, _, _ in os.walk(self.root / folder, topdown=False):
            with suppress(OSError):  # it is not empty
                Path(below).rmdir()

    def _held(self, paths: Iterator[Path]) -> Iterator[Held]:
        for path in paths:
            with suppress(FileNotFoundError):  # deleted this moment
                stat, key = path.stat(), path.relative_to(self.root).as_posix()
                yield Held(key, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC))

    @contextmanager
    def _draft(self, key: str, content: IO[bytes]) -> Iterator[Path]:
        """A hidden file beside `key`, complete and on disk."""
        draft = (self.root / key).with_name(f".{uuid.uuid4().hex}.draft")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            raise DiskFullError(
                f"{self.uri_of(key)} cannot be written: {error.strerror}. {MAKE_ROOM}"
            ) from None
        finally:
            draft.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
