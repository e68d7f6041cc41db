"""Publishing and reading results. A step is done exactly when its result.json exists."""

import platform
import uuid
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from hilum import __version__
from hilum.errors import HilumError
from hilum.store import Store
from hilum.store.folder import sha256_of


class Files(BaseModel):
    """What one attempt wrote, under a prefix of its own."""

    prefix: str
    sha256: dict[str, str]

    def key(self, name: str) -> str:
        return f"{self.prefix}/{name}"

    def fetch(self, store: Store, scratch: Path, *names: str) -> Path:
        """A local folder with the files `names`, or all of them, checked against their hashes."""
        names = names or tuple(self.sha256)
        with suppress(FileNotFoundError):
            folder = store.fetch([self.key(name) for name in names], scratch) / self.prefix
            if all(sha256_of(folder / name) == self.sha256[name] for name in names):
                return folder
        raise HilumError(
            f"A file in {store.uri_of(self.prefix)} is missing or was altered. Restore it, or "
            "delete the result.json beside that folder to have it made again."
        )


class Result(BaseModel):
    format_version: Literal[1] = 1
    summary: dict[str, Any]
    files: Files
    provenance: dict[str, str]


def provenance() -> dict[str, str]:
    facts = {"hilum": __version__, "python": platform.python_version()}
    for package in ("torch", "SimpleITK", "numpy"):
        with suppress(PackageNotFoundError):  # not every image has each
            facts[package] = version(package)
    return facts | {"finished": datetime.now(UTC).isoformat(timespec="seconds")}


class Results:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._found: dict[str, Result] = {}  # a result never changes

    def find(self, key: str) -> Result | None:
        if key not in self._found:
            if (stored := self.store.read_if_present(f"{key}/result.json")) is None:
                return None
            try:
                self._found[key] = Result.model_validate_json(stored)
            except ValidationError:
                uri = self.store.uri_of(f"{key}/result.json")
                raise HilumError(f"{uri} is damaged. Delete it to have it made again.") from None
        return self._found[key]

    def __getitem__(self, key: str) -> Result:
        if result := self.find(key):
            return result
        raise HilumError(f"{self.store.uri_of(key)} has no result.json. Start the run again.")

    def summary(self, key: str) -> dict[str, Any] | None:
        return result.summary if (result := self.find(key)) else None

    def upload(self, key: str, folder: Path) -> Files:
        """Store the files in `folder` as a new attempt. They count once they are published."""
        hashes = {path.name: sha256_of(path) for path in sorted(folder.iterdir())}
        files = Files(prefix=f"{key}/{uuid.uuid4().hex[:12]}", sha256=hashes)
        for name in hashes:
            self.store.upload(files.key(name), folder / name)
        return files

    def publish(self, key: str, summary: BaseModel, files: Files) -> None:
        """Of several attempts the first wins, and the others change nothing."""
        result = Result(
            summary=summary.model_dump(mode="json"), files=files, provenance=provenance()
        )
        self.store.create(f"{key}/result.json", result.model_dump_json().encode())
