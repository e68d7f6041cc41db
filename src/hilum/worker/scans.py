"""Prepared scans, as later steps find them in the store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.datasets.manifest import Case, ScanRecord
from hilum.store.requests import is_bucket, map_requests
from hilum.worker.context import Context

PARALLEL_FETCHES = 4
STAGED = "staged"
OVERHEAD_BYTES = 12 * 4096  # for a copy's folders, and the rest of each file's last block


class PreparedScans:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records = context.records

    def accepted(self, scans: Sequence[str]) -> list[Case]:
        return [self._context.manifest.cases[s] for s in scans if not self._records[s].refusal]

    def list_fitting_cases(self) -> tuple[list[Case], list[Case]]:
        """Return the accepted training and validation cases of the step's fold."""
        fold = self._context.manifest.fold(self._context.step.arguments["fold"])
        return self.accepted(fold.training), self.accepted(fold.validation)

    def stage(self, cases: Sequence[Case]) -> None:
        """Check the scans' files, bringing them into scratch space if the store is a bucket."""
        records = {self._records[case.id].key: self._records[case.id] for case in cases}
        by_result = defaultdict(list)
        for record in records.values():
            by_result[record.pack or record.key].append(record)
        (self._context.scratch / STAGED).mkdir(exist_ok=True)
        with self._blame_preprocess():
            results, store = list(by_result.values()), self._context.store
            map_requests(store, "fetching scans", self._stage_all, results, PARALLEL_FETCHES)

    def staged(self, case: Case) -> Path:
        """Return the folder in which `stage` puts or finds a scan."""
        context, record = self._context, self._records[case.id]
        if record.pack or is_bucket(context.store):
            return self._locate_copy(record)
        with self._blame_preprocess():
            prefix = context.results[record.key].files.prefix
        return context.store.fetch([], context.scratch) / prefix

    @contextmanager
    def fetch_temporarily(self, scan: str) -> Iterator[Path]:
        """Yield one scan's folder, which takes scratch space only while it is in use."""
        with TemporaryDirectory(dir=self._context.scratch) as copy:
            yield self.fetch(scan, Path(copy))

    def fetch(self, scan: str, scratch: Path) -> Path:
        """Return one scan's verified folder. It is below `scratch` if the store is a bucket."""
        with self._blame_preprocess():
            return self._context.scan_files.fetch(self._records[scan], scratch)

    def sizes_bytes(self, cases: Sequence[Case]) -> dict[str, int]:
        """Return the scratch space that a copy of each scan takes."""
        context, records = self._context, [self._records[case.id] for case in cases]
        with self._blame_preprocess():
            sizes = map_requests(
                context.store, "listing scans", context.scan_files.measure_bytes, records
            )
        return {case.id: size + OVERHEAD_BYTES for case, size in zip(cases, sizes, strict=True)}

    def _stage_all(self, records: list[ScanRecord]) -> None:
        context = self._context
        for record in records:
            if record.pack:
                context.scan_files.unpack(record, self._locate_copy(record))
                continue
            folder = context.scan_files.fetch(record, context.scratch)
            if is_bucket(context.store):
                with suppress(FileExistsError):
                    self._locate_copy(record).symlink_to(folder.absolute())

    def _locate_copy(self, record: ScanRecord) -> Path:
        """Return a place that each process can work out without asking the store."""
        return self._context.scratch.joinpath(STAGED, record.key.rpartition("/")[2])

    def _blame_preprocess(self) -> AbstractContextManager[None]:
        return self._context.results.blame_result(self._context.step.needs["preprocess"])
