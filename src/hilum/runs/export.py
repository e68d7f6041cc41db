"""A complete run's outputs as an ordinary folder, which needs no store."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from hilum.errors import RefusalError, list_few
from hilum.models.bundle import FILE_NAME, Bundle
from hilum.pipeline.results import ResultStore
from hilum.runs.folder import RunFolder
from hilum.store.folder import hash_file
from hilum.store.requests import map_requests

# The steps whose files are for people. Of two files with one name, the earlier step's keeps it.
OUTPUT_STEPS = ("collect", "evaluate", "ensemble", "review")
CHECKSUMS = "SHA256SUMS"


def export_run(folder: RunFolder, target: Path) -> list[str]:
    """Write the run's outputs to the folder `target`, and return the names of the files."""
    model, results = folder.outcome().model, ResultStore(folder.store)
    keys = {step.name: step.key for step in folder.status().steps}
    with _create_atomically(target) as draft:
        with results.blame_result(keys["evaluate"]):
            (draft / FILE_NAME).write_bytes(results.read(model))
        if (bundle := Bundle.load(draft / FILE_NAME)).format_1_digest:
            bundle.save(draft / FILE_NAME)  # with its ids hashed
        for step in (step for step in OUTPUT_STEPS if step in keys):
            _copy_files(results, step, keys[step], draft)
        spec = folder.run().model_dump(mode="json", exclude_unset=True)
        YAML().dump(spec, draft / "spec.yaml")
        provenance = _collect_provenance(folder, results, draft / FILE_NAME)
        (draft / "provenance.json").write_text(json.dumps(provenance, indent=1) + "\n")

        names = sorted(p.relative_to(draft).as_posix() for p in draft.rglob("*") if p.is_file())
        lines = (f"{hash_file(draft / name)}  {name}\n" for name in names)
        (draft / CHECKSUMS).write_text("".join(lines), encoding="utf-8")
    return [*names, CHECKSUMS]


def _copy_files(results: ResultStore, step: str, key: str, draft: Path) -> None:
    files = results[key].files
    copies = {
        name: draft / (f"{step}-{name}" if (draft / name).exists() else name)
        for name in files.sha256.keys() - {FILE_NAME}
    }

    def copy(name: str) -> None:
        copies[name].parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=draft.parent) as scratch:
            shutil.copyfile(files.fetch(results.store, Path(scratch), name) / name, copies[name])

    map_requests(results.store, "exporting files", copy, list(copies))


def _collect_provenance(folder: RunFolder, results: ResultStore, model: Path) -> dict[str, Any]:
    status, bundle = folder.status(), Bundle.load(model)
    return {
        "format_version": 1,
        "run": folder.title,
        "store": folder.store.uri,
        "sources": folder.run().spec.data.source_uris,
        "images": status.images,
        "model": {"digest": bundle.digest()}
        | bundle.card.model_dump(mode="json", include={"task", "score", "provenance"}),
        "promotion": status.promotion and status.promotion.model_dump(mode="json"),
        "steps": {
            step.name: {"key": step.key, "cached": step.cached} | results[step.key].provenance
            for step in status.steps
        },
    }


@contextmanager
def _create_atomically(target: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `target` on success, and is removed otherwise."""
    if exists := target.exists():
        _require_empty(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A folder that is there may be a mount or the working folder, and so cannot be replaced.
    beside = target if exists else target.parent
    with TemporaryDirectory(prefix=".hilum-export-", dir=beside) as hidden:
        draft = Path(hidden) / "draft"
        draft.mkdir()
        yield draft
        if not exists:
            draft.rename(target)
            return
        _require_empty(target, ignored=Path(hidden).name)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == CHECKSUMS):
            path.rename(target / path.name)


def _require_empty(target: Path, ignored: str = "") -> None:
    if not target.is_dir():
        raise RefusalError(f"{target} is a file. Name a new or empty folder.")
    if names := sorted(path.name for path in target.iterdir() if path.name != ignored):
        raise RefusalError(f"{target} already holds {list_few(names)}. Name a new or empty folder.")
