"""Finding the model that a user names."""

from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.errors import RefusalError
from hilum.models.bundle import Bundle, Card
from hilum.pipeline.runs import RunFolder
from hilum.settings import read_settings
from hilum.store import Store, open_parent


def find_model(name: str, store: Store) -> Bundle[Card]:
    """`name` is a file, its URI, or a run; of several runs, the latest that is complete."""
    if name.endswith(".safetensors") or "://" in name or Path(name).is_file():
        store, key = open_parent(name)
    else:
        runs = RunFolder.all(store, name)
        key = (
            next((run for run in runs if run.status().phase == "Complete"), runs[0]).outcome().model
        )
    with TemporaryDirectory(dir=read_settings().scratch) as scratch:
        try:
            return Bundle.load(store.fetch([key], Path(scratch)) / key)
        except FileNotFoundError:
            raise RefusalError(f"There is no model at {store.uri_of(key)}.") from None
