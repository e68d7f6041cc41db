"""The hidden record of which results `hilum predict` has put into a folder, and from what."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from hilum.errors import RefusalError
from hilum.store.user_files import JOURNAL_FILE


class CaseResult(BaseModel):
    """One finished case. Rows that were found in a table without a journal have no model."""

    model: str = ""  # its digest
    stamp: str = ""  # changes whenever the case's input files do
    options: list[str] = []  # those that added files
    threshold: float | None = None
    files: dict[str, str] = {}  # the SHA-256 of each, by its path in the folder
    table: str | None = None
    rows: str = ""  # as lines of that table
    report: dict[str, Any] = {}  # what the command said of the case


class TableState(BaseModel):
    header: str
    checksums: list[str]  # the old and the new one while the table is being replaced


class JournalState(BaseModel):
    """All that a journal holds, or one line's changes to it."""

    # In the order of the table's rows. None keeps a case's place.
    results: dict[str, CaseResult | None] = {}
    refusals: dict[
        str, dict[str, Any] | None
    ] = {}  # what the command last said of each refused case
    tables: dict[str, TableState] = {}  # and the other files about all cases
    kills: dict[str, int] = {}  # how often a process died during each piece of work

    def update(self, change: "JournalState") -> None:
        self.results |= change.results
        self.refusals |= change.refusals
        self.tables |= change.tables
        self.kills |= change.kills


class Journal:
    """A file of JSON lines that only grows, so that a case costs the same in any size of batch."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE
        self.state, self._unsaved, self._length = JournalState(), JournalState(), 0
        if not self._path.exists():
            return
        with self._path.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):  # or else a kill or a full disk cut it short
                    self.state.update(self._parse(line))
                    self._length += len(line)

    def stage(self, change: JournalState) -> None:
        """Apply a change that is worth saving only together with a later one."""
        self.state.update(change)
        self._unsaved.update(change)

    def save(self, change: JournalState, *, sync: bool = False) -> None:
        """Append a change, with the staged ones. It is applied only if it could be written."""
        whole = JournalState()
        whole.update(self._unsaved)
        whole.update(change)
        line = whole.model_dump_json(exclude_defaults=True).encode() + b"\n"
        with self._path.open("ab") as file:
            file.truncate(self._length)
            file.write(line)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        self.state.update(change)
        self._unsaved, self._length = JournalState(), self._length + len(line)

    def _parse(self, line: bytes) -> JournalState:
        try:
            return JournalState.model_validate_json(line)
        except ValidationError:
            raise RefusalError(
                f"{self._path} is damaged. Delete it; the results beside it are kept."
            ) from None
