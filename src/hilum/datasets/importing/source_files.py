"""The files that an import is given, and the key to which each is copied."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from hilum.datasets.discovery import NOT_UTF8, is_import_marker, list_visible_entries
from hilum.datasets.importing.archives import UnreadableError, list_members, open_member
from hilum.datasets.layouts.folder_names import LUNA16_MASKS
from hilum.errors import RefusalError, list_few
from hilum.store import Entry, absolute_uri
from hilum.store.folder import FolderStore

# A run's folds come from these names, and so does which files are masks.
KEPT_NAME = re.compile(rf"subset\d+|{LUNA16_MASKS}", re.IGNORECASE)
# Each of CC-CCII's archives, such as COVID19-7.zip, holds a part of a class's folder.
CC_CCII_FILE = re.compile(r"(COVID19-\d+/NCP|CP-\d+/CP|Normal-\d+/Normal)/\d+/\d+/[^/]+")
IGNORED_FILES = re.compile(r"(^|/)(\.|__macosx/|(thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".7z", ".rar")


class SourceFile(NamedTuple):
    key: str
    title: str  # where it comes from, for a message
    size_bytes: int
    stamp: str  # changes whenever the content does
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @property
    def is_ignored(self) -> bool:
        return bool(IGNORED_FILES.search(self.key))


def list_source_files(source: str, target_uri: str) -> list[SourceFile]:
    """List a folder's or archive's files by their relative paths, or a single file by its name."""
    if (uri := absolute_uri(source)).startswith("s3://"):
        raise RefusalError(f"{source} is in a bucket already. Name it as a run's data.source.")
    path = Path(uri)
    if path.is_dir():
        if Path(target_uri).resolve().is_relative_to(path.resolve()) and "://" not in target_uri:
            raise RefusalError(f"{target_uri} is within {source}. Import to somewhere else.")
        source_files = list(_list_folder(path))
    elif not path.is_file():
        raise RefusalError(f"{source} does not exist. Give a folder, a file or a zip archive.")
    elif path.name.lower().endswith(OTHER_ARCHIVES):
        raise RefusalError(f"{source} is not a zip archive. Unpack it, and import the folder.")
    elif _is_archive(path.name):
        source_files = _list_archive(path)
    elif NOT_UTF8.search(path.name):
        raise RefusalError(f"The name of {source!r} is not UTF-8. Rename it.")
    else:
        folder = FolderStore(path.parent)
        return [_build_source_file(folder, folder.entry(path.name))]
    if any(is_import_marker(source_file.key) for source_file in source_files):
        raise RefusalError(
            f"{source} was packed from an import that had not finished, so scans may lack slices. "
            "Finish that import and pack it again."
        )
    if all(source_file.is_ignored for source_file in source_files):
        raise RefusalError(f"{source} holds no files. Is it the right one, and is it mounted?")
    return _place_below(path.stem, source_files) if KEPT_NAME.fullmatch(path.stem) else source_files


def refuse_mixing(sources: Sequence[str]) -> None:
    """Refuse to merge several folders, as their names may stand for classes, sets or patients."""
    paths = dict.fromkeys(Path(absolute_uri(source)) for source in sources)
    names = [path.name for path in paths if path.is_dir() and not KEPT_NAME.fullmatch(path.stem)]
    if len(names) > 1:
        raise RefusalError(
            f"The import would lose the names of {list_few(names)}, as only a folder's content is "
            "copied. Import the folder that holds them, or one at a time: to URI/NAME to keep "
            "its name, or to URI to merge them."
        )


def _list_folder(path: Path) -> Iterator[SourceFile]:
    folder = FolderStore(path)
    for entry in list_visible_entries(folder, foreign=set()):
        if not _is_archive(entry.key) or IGNORED_FILES.search(entry.key):
            yield _build_source_file(folder, entry)
            continue
        place = PurePosixPath(entry.key)  # patient1.zip and patient2.zip must stay apart
        for source_file in _place_below(place.stem, _list_archive(path / place)):
            key = source_file.key
            if CC_CCII_FILE.fullmatch(key):
                key = key.partition("/")[2].removeprefix(f"{place.parent.name}/")
            yield source_file._replace(key=str(place.parent / key))


def _list_archive(path: Path) -> list[SourceFile]:
    return [
        SourceFile(
            key=name,
            title=f"{name} in {path}",
            size_bytes=info.file_size,
            stamp=f"{info.file_size}:{info.CRC}",
            open=partial(open_member, path, info),
        )
        for name, info in list_members(path)
    ]


def _place_below(folder: str, source_files: list[SourceFile]) -> list[SourceFile]:
    """Prefix the files' keys with `folder`, unless they are all below it already."""
    if all(one.is_ignored or one.key.startswith(f"{folder}/") for one in source_files):
        return source_files
    return [one._replace(key=f"{folder}/{one.key}") for one in source_files]


def _is_archive(name: str) -> bool:
    return name.lower().endswith(".zip")


def _build_source_file(folder: FolderStore, entry: Entry) -> SourceFile:
    title, opener = folder.uri_for(entry.key), partial(_UnchangedFileReader, folder, entry)
    return SourceFile(entry.key, title, entry.size_bytes, f"{title}:{entry.stamp}", opener)


class _UnchangedFileReader(io.BufferedReader):
    """A reader that fails if its file changes, so that half a download is not copied as whole."""

    def __init__(self, folder: FolderStore, entry: Entry) -> None:
        super().__init__(io.FileIO(folder.root / entry.key))
        self._folder, self._entry = folder, entry

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if self._folder.entry(self._entry.key) != self._entry:
            raise UnreadableError(f"{self.name} is changing. Import it once it is complete.")
        return data
