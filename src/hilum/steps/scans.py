"""Prepared scans, as later steps find them in the store."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import Case
from hilum.pipeline.results import Files
from hilum.steps.context import Context
from hilum.telemetry import progress

PARALLEL_FETCHES = 4


class PreparedScans:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records = context.records

    def accepted(self, scans: Sequence[str]) -> list[Case]:
        return [self._context.manifest.cases[s] for s in scans if not self._records[s].refusal]

    def stage(self, cases: Sequence[Case]) -> None:
        """Check the scans' files, bringing them into scratch space if the store is a bucket."""
        with ThreadPoolExecutor(PARALLEL_FETCHES) as pool:
            staged = pool.map(lambda case: self._fetch(case.id, self._context.scratch), cases)
            for done, _ in enumerate(staged, 1):
                progress("fetching scans", done, len(cases))

    def staged(self, case: Case) -> Path:
        """The folder of a scan that is staged."""
        return self._context.store.fetch([], self._context.scratch) / self._files(case.id).prefix

    @contextmanager
    def borrowed(self, scan: str) -> Iterator[Path]:
        """One scan's folder, taking scratch space only while it is in use."""
        with TemporaryDirectory(dir=self._context.scratch) as copy:
            yield self._fetch(scan, Path(copy))

    def _fetch(self, scan: str, scratch: Path) -> Path:
        context = self._context
        with context.results.listed_by(context.step.needs["preprocess"]):
            return self._files(scan).fetch(context.store, scratch)

    def _files(self, scan: str) -> Files:
        return self._context.results[self._records[scan].key].files
