"""A store in a local or mounted folder."""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hilum.errors import NO_SPACE, DiskFullError
from hilum.store.base import MAKE_ROOM, Entry, Store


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
        for path in sorted(folder.iterdir()):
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
        with self._draft(key, io.BytesIO(data)) as draft:
            draft.replace(self.root / key)

    def create(self, key: str, data: bytes) -> bool:
        with self._draft(key, io.BytesIO(data)) as draft:
            try:
                (self.root / key).hardlink_to(draft)
            except FileExistsError:
                return False
        return True

    def upload(self, key: str, path: Path) -> None:
        with path.open("rb") as content, self._draft(key, content) as draft:
            draft.replace(self.root / key)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        return self.root

    @contextmanager
    def _draft(self, key: str, content: BinaryIO) -> Iterator[Path]:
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
