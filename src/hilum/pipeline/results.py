"""Publishing and reading results. A step is done exactly when its result.json exists."""

import hashlib
import json
import platform
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from hilum import __version__
from hilum.errors import HilumError
from hilum.pipeline.step import digest
from hilum.store import Store
from hilum.store.base import PART_BYTES
from hilum.store.folder import hash_file
from hilum.store.requests import map_requests

# Checkpoints lie in the step's folder until it has a result.
CHECKPOINT = re.compile(r"checkpoint-(?P<number>\d+)-(?P<sha256>[0-9a-f]{64})\.safetensors")

Record = TypeVar("Record", bound=BaseModel)


class DamagedError(HilumError):
    """A stored object is missing or altered. Deleting `results` has it made again."""

    reason = "Damaged"

    def __init__(self, uri: str, *results: str) -> None:
        self.uri, self.results = uri, results
        to_delete = " and ".join(f"{result}/result.json" for result in results)
        super().__init__(
            f"{uri} is missing or was altered. Restore it, or delete {to_delete} and run again."
        )


class AttemptFiles(BaseModel):
    """What one attempt wrote, under a prefix of its own."""

    prefix: str
    sha256: dict[str, str]

    @property
    def list_key(self) -> str:
        return f"{self.prefix}.json"

    def key(self, name: str) -> str:
        return f"{self.prefix}/{name}"

    def fetch(self, store: Store, scratch: Path, *names: str) -> Path:
        """Return a local folder with the files `names`, or all files, checked by their hashes."""
        names = names or tuple(self.sha256)
        folder = store.fetch([], scratch) / self.prefix
        with suppress(FileNotFoundError):
            store.fetch([self.key(name) for name in names], scratch)
        for name in names:
            if not (folder / name).exists() or hash_file(folder / name) != self.sha256[name]:
                step_key = self.prefix.rpartition("/")[0]
                raise DamagedError(store.uri_for(self.key(name)), store.uri_for(step_key))
        return folder


class StepResult(BaseModel):
    format_version: Literal[1] = 1
    summary: dict[str, Any]
    files: AttemptFiles
    provenance: dict[str, str]


def collect_provenance() -> dict[str, str]:
    provenance = {"hilum": __version__, "python": platform.python_version()}
    for package in ("torch", "SimpleITK", "numpy"):
        with suppress(PackageNotFoundError):  # not every image has each
            provenance[package] = version(package)
    return provenance | {"finished": datetime.now(UTC).isoformat(timespec="seconds")}


def dump_with_checksum(key: str, record: BaseModel) -> bytes:
    """Serialise a record as JSON with a checksum, which also ties it to its key in the store."""
    fields = json.loads(record.model_dump_json())
    return json.dumps(fields | {"checksum": digest(key, fields)}).encode()


def load_with_checksum(key: str, stored: bytes, kind: type[Record]) -> Record | None:
    """Parse what `dump_with_checksum` wrote, or return None if it was altered."""
    with suppress(ValueError, AttributeError, TypeError):
        fields = json.loads(stored)
        if fields.pop("checksum", None) == digest(key, fields):
            return kind.model_validate(fields)
    return None


class ResultStore:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._found: dict[str, StepResult] = {}  # a result never changes

    def find(self, key: str) -> StepResult | None:
        if key not in self._found:
            if (stored := self.store.read_if_present(f"{key}/result.json")) is None:
                return None
            if (result := load_with_checksum(key, stored, StepResult)) is None:
                raise self._damaged(key)
            self._found[key] = result
        return self._found[key]

    def __getitem__(self, key: str) -> StepResult:
        if result := self.find(key):
            return result
        raise self._damaged(key)

    def list_done(self, folder: str) -> Iterator[str]:
        """Yield the keys of the finished steps of one kind, such as those in `steps/prepare`."""
        places = (entry.key.rpartition("/") for entry in self.store.entries(folder))
        return (key for key, _, name in places if name == "result.json" and key.count("/") == 2)

    def read(self, file_key: str) -> bytes:
        """Read one of a result's files, checked against its hash."""
        key, _, name = file_key.rsplit("/", 2)
        files, content = self[key].files, self.store.read_if_present(file_key)
        if content is None or hashlib.sha256(content).hexdigest() != files.sha256[name]:
            raise DamagedError(self.store.uri_for(file_key), self.store.uri_for(key))
        return content

    @contextmanager
    def blame_result(self, key: str) -> Iterator[None]:
        """Add result `key` to a DamagedError, since it refers to the object and must go too."""
        try:
            yield
        except DamagedError as error:
            raise DamagedError(error.uri, *error.results, self.store.uri_for(key)) from None

    def summary(self, key: str) -> dict[str, Any] | None:
        return result.summary if (result := self.find(key)) else None

    def upload(self, key: str, folder: Path) -> AttemptFiles:
        """Store the files in `folder` as a new attempt. They count once they are published."""
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
        hashes = {path.relative_to(folder).as_posix(): hash_file(path) for path in paths}
        files = AttemptFiles(prefix=f"{key}/{uuid.uuid4().hex[:12]}", sha256=hashes)
        if hashes:  # first, so that gc can tell what a killed attempt wrote from anything else
            self.store.write(files.list_key, dump_with_checksum(files.list_key, files))

        def send(name: str) -> None:
            self.store.upload(files.key(name), folder / name)

        large = {name for name in hashes if (folder / name).stat().st_size >= PART_BYTES}
        map_requests(self.store, "storing files", send, sorted(hashes.keys() - large))
        map_requests(self.store, "storing large files", send, sorted(large), 1)  # each in parts
        return files

    def publish(self, key: str, summary: BaseModel, files: AttemptFiles) -> None:
        """Write the step's result. The first attempt to publish wins; others change nothing."""
        result = StepResult(
            summary=summary.model_dump(mode="json"), files=files, provenance=collect_provenance()
        )
        self.store.create(f"{key}/result.json", dump_with_checksum(key, result))

    def _damaged(self, key: str) -> DamagedError:
        return DamagedError(self.store.uri_for(f"{key}/result.json"), self.store.uri_for(key))
