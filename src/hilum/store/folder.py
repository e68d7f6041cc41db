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
from stat import S_ISDIR, S_ISREG
from typing import IO

from hilum.errors import NO_SPACE, DiskFullError, HilumError, RefusalError
from hilum.store.base import MAKE_ROOM, Entry, ObjectInfo, Store, Unreachable

DRAFTS = f".{'[0-9a-f]' * 32}.draft"


class FolderStore(Store):
    """A store that follows links, as data sets are often made of them, but not out of `volumes`."""

    def __init__(self, root: Path, volumes: Sequence[Path] = ()) -> None:
        self.root = root
        self.uri = str(root)
        self._volumes = {volume: volume.resolve() for volume in volumes}

    def entries(self, folder: str = "") -> Iterator[Entry]:
        for entry in self._walk_from(folder):
            if isinstance(entry, Entry):
                yield entry
            elif not entry.is_link:  # gc must not take an unreadable run for one that is gone
                raise HilumError(f"{self.uri_for(entry.key)} {entry.cause}. Check its permissions.")

    def walk(self) -> Iterator[Entry | Unreachable]:
        return self._walk_from("")

    def _walk_from(self, folder: str) -> Iterator[Entry | Unreachable]:
        if (path := self._readable(folder)).is_dir():
            yield from self._walk(path, ancestors=frozenset())

    def _walk(self, path: Path, ancestors: frozenset[Path]) -> Iterator[Entry | Unreachable]:
        key = path.relative_to(self.root).as_posix()
        if self._volumes and path.is_symlink() and self._leaves_volume(path):
            yield Unreachable(key, "is a link that leads out of its data volume", is_link=True)
            return
        try:
            stat = path.stat()
            is_new_folder = S_ISDIR(stat.st_mode) and (real := path.resolve()) not in ancestors
            children = sorted(path.iterdir()) if is_new_folder else []
        except OSError as error:
            if os.path.islink(path):  # noqa: PTH114 (Path's own raises in a closed folder)
                cause = f"is a link that cannot be followed ({error.strerror})"
                yield Unreachable(key, cause, is_link=True)
            elif not isinstance(error, FileNotFoundError):  # or it was deleted this moment
                yield Unreachable(key, f"cannot be read ({error.strerror})", is_link=False)
            return
        if S_ISREG(stat.st_mode):
            yield Entry(key, _stamp(stat))
        for child in children:
            if not child.name.startswith(".") and child.name != "lost+found":
                yield from self._walk(child, ancestors | {real})

    def _leaves_volume(self, path: Path) -> bool:
        return any(
            path.is_relative_to(volume) and not Path(os.path.realpath(path)).is_relative_to(real)
            for volume, real in self._volumes.items()
        )

    def _readable(self, key: str) -> Path:
        """Return the path of `key`. Every read goes through here."""
        if self._leaves_volume(path := self.root / key):
            raise RefusalError(
                f"{path} leads out of its data volume through a link, which is not followed. "
                "Put the data itself on the volume."
            )
        return path

    def entry(self, key: str) -> Entry:
        return Entry(key, _stamp(self._readable(key).stat()))

    def fingerprint(self, entry: Entry) -> str:
        return self.sha256(entry.key)

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        with self._readable(key).open("rb") as file:
            return file.read(first_bytes)

    def read_part(self, key: str, offset: int, size_bytes: int) -> bytes:
        with self._readable(key).open("rb") as file:
            return os.pread(file.fileno(), size_bytes, offset)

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
        return hash_file(self._readable(key))

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def fetch(self, keys: Sequence[str], scratch: Path) -> Path:
        for key in keys:
            self._readable(key)
        return self.root

    def inventory(self, folder: str) -> Iterator[ObjectInfo]:
        return self._describe_objects(self.root / entry.key for entry in self.entries(folder))

    def unfinished(self, folder: str, likely_keys: Sequence[str] = ()) -> Iterator[ObjectInfo]:
        walk = os.walk(self.root / folder)
        return self._describe_objects(
            Path(at, name) for at, _, names in walk for name in fnmatch.filter(names, DRAFTS)
        )

    def discard(self, *infos: ObjectInfo) -> None:
        for info in infos:
            self.delete(info.key)

    def prune(self, folder: str) -> None:
        for below, _, _ in os.walk(self.root / folder, topdown=False):
            with suppress(OSError):  # it is not empty
                Path(below).rmdir()

    def _describe_objects(self, paths: Iterator[Path]) -> Iterator[ObjectInfo]:
        for path in paths:
            with suppress(FileNotFoundError):  # deleted this moment
                stat, key = path.stat(), path.relative_to(self.root).as_posix()
                yield ObjectInfo(key, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC))

    @contextmanager
    def _draft(self, key: str, content: IO[bytes]) -> Iterator[Path]:
        """Yield a hidden file beside `key` that holds all of `content` and is synced to disk."""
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
                f"{self.uri_for(key)} cannot be written: {error.strerror}. {MAKE_ROOM}"
            ) from None
        finally:
            draft.unlink(missing_ok=True)


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
