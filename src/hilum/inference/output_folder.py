"""The folder that `hilum predict` writes to, in which batches add up and nothing is lost."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from hilum.errors import RefusalError, pluralise
from hilum.formats.result_table import ResultTable, format_csv_line
from hilum.inference.folder_lock import lock_folder
from hilum.inference.journal import CaseResult, Journal, JournalState, TableState
from hilum.inference.writing import OutputWriter
from hilum.store.folder import hash_file
from hilum.store.user_files import checksum, explain_full_disk, sync
from hilum.telemetry import log

DRAFT_FOLDER = ".hilum-draft"
ADVICE = "change --out, or add --overwrite"
WORK_BYTES = 64  # of a place in the lock file, which is more than a digest takes
# Rewriting the table after every case would make a large batch's cost quadratic.
WORK_PER_TABLE_WRITE = 20


def list_written_files(folder: Path) -> set[Path]:
    """Return the real paths of the cases' files that earlier commands wrote to `folder`."""
    root, results = folder.resolve(), Journal(folder).state.results.values()
    return {root / name for result in results if result for name in result.files}


class OutputFolder:
    """A folder that gains each case atomically, and overwrites nothing without `overwrite`."""

    def __init__(self, path: Path, writer: OutputWriter, overwrite: bool, lock: int) -> None:
        self._path, self._overwrite, self._lock = path, overwrite, lock
        self._writer, self._table = writer, writer.table
        self._journal = Journal(path)
        self._state = self._journal.state
        self._next_table_write = 0.0

    @classmethod
    @contextmanager
    def open(cls, path: Path, writer: OutputWriter, *, overwrite: bool) -> Iterator[Self]:
        """Hold the folder for one command, and bring its table up to date however that ends."""
        with lock_folder(path) as lock:
            folder = cls(path, writer, overwrite, lock)
            folder._count_kill()
            if writer.table:
                folder._take_over(writer.table)
            for name in writer.overview:
                folder._require_unedited(name, checksum(path / name))
            try:
                yield folder
            finally:
                folder.write_table()

    def reserve_rows(self, cases: Iterable[str]) -> None:
        """Fix the order of new cases in the table, whatever order they are finished in."""
        keys = (key for key in map(self._key, cases) if key not in self._state.results)
        self._journal.stage(JournalState(results=dict.fromkeys(keys)))

    def holds(self, case: str, files: Iterable[str]) -> bool:
        """Tell whether a new result for this case could clash with what is here."""
        has_result = self._state.results.get(self._key(case)) is not None
        return has_result or any(os.path.lexists(self._path / name) for name in files)

    def find_finished(
        self, case: str, wanted: CaseResult, files: Collection[str]
    ) -> CaseResult | None:
        """Return the case's result if it is here and whole. Refuse a clash that is plain already.

        `wanted` has the model, stamp and options, and `files` are the names known beforehand.
        """
        if (earlier := self._state.results.get(self._key(case))) is None:
            return None
        is_all_wanted = set(earlier.options) <= set(wanted.options)
        own = {name: sha for name, sha in earlier.files.items() if is_all_wanted or name in files}
        present = {name: checksum(self._path / name) for name in own}
        for name, found in present.items():
            if found is not None and earlier.model != wanted.model:
                self._require_overwrite(f"{self._path / name} is the result of another model")
            if found not in (None, own[name]):
                self._require_overwrite(f"{self._path / name} has changed since it was written")
        is_finished = (
            _is_same_work(earlier, wanted)
            and earlier.threshold == wanted.threshold
            and set(wanted.options) <= set(earlier.options)
            and set(files) <= set(earlier.files)
            and present == own
        )
        if is_finished:
            self._set_refusal(self._key(case), None)
        return earlier if is_finished else None

    def require_one_model(self, model: str, cases: Set[str]) -> None:
        """Refuse to mix two models' rows in the table, as nothing there tells them apart."""
        others = [key for key, r in self._table_results().items() if r.model not in ("", model)]
        if not (self._table and others):
            return
        cause = f"{self._path / self._table.name} holds the results of another model"
        self._require_overwrite(cause, end=".")
        given = set(map(self._key, cases))
        if staying := [key for key in others if key not in given]:
            raise RefusalError(
                f"{cause}, also for {pluralise(len(staying), 'scan')} not given here. "
                "Give those too, or name another folder with --out."
            )
        # Their rows go now, or one would stay for a case that this model then refuses.
        no_rows = {"table": None, "rows": "", "stamp": ""}
        earlier = self._table_results()
        self._journal.stage(
            JournalState(results={key: earlier[key].model_copy(update=no_rows) for key in others})
        )

    def note_refusal(self, case: str, report: dict[str, Any]) -> None:
        """Show in the overview why a case has no result. A clash leaves the earlier one there."""
        key = self._key(case)
        if not (self._state.results.get(key) and ADVICE in report["reason"]):
            self._set_refusal(key, report)

    def kills(self, work: str) -> int:
        """Return how often a process has died during this work."""
        return self._state.kills.get(work, 0)

    def set_kills(self, work: str, count: int) -> None:
        with explain_full_disk(self._path):
            self._journal.save(JournalState(kills={work: count}))

    @contextmanager
    def working_on(self, work: str, *, is_ahead: bool = False) -> Iterator[None]:
        """Record the current work, for the next command to find if this one is killed.

        The lock file has a second place, for the scan that is read ahead.
        """
        place = WORK_BYTES if is_ahead else 0
        # After a second Ctrl-C, reading outlasts the lock's descriptor, which may then be reused.
        with os.fdopen(os.dup(self._lock), "rb") as lock:
            with explain_full_disk(self._path):
                os.pwrite(lock.fileno(), work.encode(), place)
            try:
                yield
            finally:
                os.pwrite(lock.fileno(), bytes(len(work)), place)

    def publish(self, case: str, result: CaseResult, write: Callable[[Path], None]) -> None:
        """Add a case. `write` puts its files into a draft folder, and fills in `result`."""
        key = self._key(case)
        earlier = self._state.results.get(key)
        with self._draft() as draft:
            write(draft)
            result.table = self._table.name if self._table else None
            paths = sorted(path for path in draft.rglob("*") if path.is_file())
            result.files = {p.relative_to(draft).as_posix(): hash_file(p) for p in paths}
            present = {name: checksum(self._path / name) for name in result.files}
            changed = [name for name in present if present[name] != result.files[name]]
            own = _list_replaceable(earlier, result) if earlier else {}
            if taken := [name for name in changed if present[name] not in (None, own.get(name))]:
                self._require_overwrite(f"{self._path / taken[0]} exists and has other content")
            outdated = self._supersede(earlier, result)

            for name in changed:
                sync(draft / name)
                (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            self._set_refusal(key, None)
            # The journal comes first, so that no file is ever here without its record.
            self._journal.save(JournalState(results={key: result}))
            for name in changed:
                (draft / name).replace(self._path / name)
            for path in outdated:
                path.unlink()

    def write_table_if_due(self) -> None:
        """Update the table as often as costs a small, fixed share of the time."""
        if time.monotonic() >= self._next_table_write:
            self.write_table()

    def write_table(self) -> None:
        """Bring the table and the overview up to date with all finished cases."""
        start, results = time.monotonic(), self._table_results()
        if self._table and results:
            content = self._table.join(result.rows for result in results.values())
            self._replace(self._table.name, content, self._table.header)
        reports = {key: result.report for key, result in results.items()}
        reports |= {key: report for key, report in self._state.refusals.items() if report}
        if self._writer.overview and reports:
            scans = [reports[key] for key in self._state.results if key in reports]
            digest = max((result.model for result in results.values()), default="")
            files = self._writer.build_overview(scans, digest)
            for name in self._writer.overview:
                self._replace(name, files.get(name))
        now = time.monotonic()
        self._next_table_write = now + WORK_PER_TABLE_WRITE * (now - start)

    def _replace(self, name: str, content: bytes | None, header: str = "") -> None:
        """Give a file about all cases this content, or remove it."""
        file = self._path / name
        old, new = checksum(file), None if content is None else hashlib.sha256(content).hexdigest()
        if old == new:
            return
        self._require_unedited(name, old)
        if content is None:
            file.unlink()
            return
        with self._draft() as draft:
            (draft / name).write_bytes(content)
            sync(draft / name)
            self._journal.save(_table_state(name, header, old, new), sync=True)
            (draft / name).replace(file)
            self._journal.save(_table_state(name, header, new))

    def _supersede(self, earlier: CaseResult | None, result: CaseResult) -> list[Path]:
        """Carry over the earlier files that still hold for `result`, and return the others."""
        if earlier is None:
            return []
        is_same_work = _is_same_work(earlier, result)
        if earlier.table and earlier.rows != result.rows and not is_same_work:
            table = self._path / earlier.table
            self._require_overwrite(f"{table} has other results under its id")
        rest = {name: sha for name, sha in earlier.files.items() if name not in result.files}
        rest = {name: sha for name, sha in rest.items() if checksum(self._path / name) == sha}
        if is_same_work or (earlier.model, earlier.rows) == (result.model, result.rows):
            if earlier.threshold != result.threshold:
                return [self._path / name for name in rest]
            result.files |= rest
            return []
        return [self._path / name for name in rest] if self._overwrite else []

    def _set_refusal(self, key: str, report: dict[str, Any] | None) -> None:
        if self._writer.overview and self._state.refusals.get(key) != report:
            self._journal.stage(JournalState(refusals={key: report}))

    def _count_kill(self) -> None:
        noted = os.read(self._lock, 2 * WORK_BYTES).decode(errors="replace")
        for work in set(noted.replace("\0", " ").split()):
            self.set_kills(work, self.kills(work) + 1)
        os.ftruncate(self._lock, 0)

    def _take_over(self, table: ResultTable) -> None:
        """Reconcile the journal with the existing table, or refuse a table that the user made."""
        file, known = self._path / table.name, self._state.tables.get(table.name)
        present, results = checksum(file), self._table_results()
        own_checksums = known.checksums if known else []
        if present is None:  # a case is forgotten once all that it gave has been deleted
            gone = [
                key
                for key, result in results.items()
                if not any((self._path / name).exists() for name in result.files)
            ]
            self._journal.stage(JournalState(results=dict.fromkeys(gone)))
        elif known is None and present and (rows := table.split(file.read_bytes())) is not None:
            found = {
                self._key(c): CaseResult(table=table.name, rows=text, report={"id": c, "title": c})
                for c, text in rows.items()
            }
            self._journal.stage(JournalState(results=found))
            own_checksums = [present]
            log.warning("keeping rows of which the model is not recorded", table=str(file))
        else:
            self._require_unedited(table.name, present)
        if known and known.header != table.header and self._table_results():
            self._require_overwrite(f"{file} holds the results of another model", end=".")
            self._journal.stage(JournalState(results=dict.fromkeys(results)))
        self._journal.stage(_table_state(table.name, table.header, *own_checksums))

    def _require_unedited(self, name: str, present: str | None) -> None:
        known = self._state.tables.get(name)
        if present is not None and not (known and present in known.checksums):
            cause = "has changed since it was written" if known else "is not a result of this model"
            self._require_overwrite(f"{self._path / name} {cause}", end=".")

    def _require_overwrite(self, cause: str, end: str = "") -> None:
        if not self._overwrite:
            raise RefusalError(f"{cause}; {ADVICE}{end}")

    def _table_results(self) -> dict[str, CaseResult]:
        name = self._table.name if self._table else None
        return {key: r for key, r in self._state.results.items() if r and r.table == name}

    def _key(self, case: str) -> str:
        """Spell the id as a table does, in which one that looks like a formula is guarded."""
        return format_csv_line([self._table.name if self._table else "", case])

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """Yield an empty folder on the same disk, from which files can be moved atomically."""
        draft = self._path / DRAFT_FOLDER
        with explain_full_disk(self._path):
            shutil.rmtree(draft, ignore_errors=True)  # a killed command's
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)


def _table_state(name: str, header: str, *checksums: str | None) -> JournalState:
    state = TableState(header=header, checksums=[sha for sha in checksums if sha])
    return JournalState(tables={name: state})


def _list_replaceable(earlier: CaseResult, result: CaseResult) -> dict[str, str]:
    """Return the earlier files that may differ although the model's answer is the same."""
    if _is_same_work(earlier, result):  # as at another threshold
        return earlier.files
    dated = {name: sha for name, sha in earlier.files.items() if name.endswith(".dcm")}
    return dated if earlier.model == result.model else {}


def _is_same_work(one: CaseResult, other: CaseResult) -> bool:
    return (one.model, one.stamp) == (other.model, other.stamp)
