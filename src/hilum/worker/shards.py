"""One shard of a step that caches its work scan by scan."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar

from hilum.datasets.manifest import ScanRecord
from hilum.pipeline.packs import PackWriter, list_packs
from hilum.store.requests import is_bucket, map_requests
from hilum.telemetry import track
from hilum.worker.context import Context

FEWEST_SCANS_TO_PACK = 200
MOST_PACKED_BYTES = 1 << 20  # of one scan
BLOCKS_PER_SHARD = 16

RecordT = TypeVar("RecordT", bound=ScanRecord)
# A scan's id, and a function that saves its files in a folder and returns its record.
ScanWork = tuple[str, Callable[[Path], ScanRecord]]


def process_shard(
    context: Context,
    keys: Mapping[str, str],
    family: object,
    work: Callable[[list[str]], Iterable[ScanWork]],
    kind: type[RecordT],
) -> dict[str, RecordT] | None:
    """Work on this shard's scans that lack a result. Once all scans have one, return their records.

    `keys` are those of the scans' results, and `family` is the settings that they share.
    """
    shard = _Shard(context, keys, family, kind)
    shard.complete(work)
    # Each shard looks only after its own writes, so the last one cannot miss any.
    return shard.collect_records()


class _Shard(Generic[RecordT]):
    def __init__(
        self, context: Context, keys: Mapping[str, str], family: object, kind: type[RecordT]
    ) -> None:
        self._context, self._keys, self._family, self._kind = context, keys, family, kind
        self._results, self._files = context.results, context.scan_files
        self._wanted, self._unrelated_packs = set(keys.values()), set[str]()
        self._packs_results = is_bucket(context.store) and len(keys) >= FEWEST_SCANS_TO_PACK

    def complete(self, work: Callable[[list[str]], Iterable[ScanWork]]) -> None:
        context, (usable, shared) = self._context, self._locate_packed()
        has_result = self._make_result_check()
        if context.only_gathers and not all(map(has_result, self._wanted - {*usable, *shared})):
            return
        mine = {self._keys[scan]: scan for scan in self._list_own_scans()}  # copies count once
        lacking = {k: scan for k, scan in mine.items() if k not in usable and not has_result(k)}
        # These are copied, or a pack would keep the images of patients that no run has any more.
        copies = sorted((shared[key], key) for key in lacking.keys() & shared.keys())
        new = [scan for key, scan in lacking.items() if key not in shared]

        pack = PackWriter(self._results, self._family, context.scratch)
        tasks = chain(((lacking[key], self._copier(key, at)) for at, key in copies), work(new))
        title = f"shard {context.shard + 1} of {context.step.shards}"
        for scan, save in track(title, tasks, len(mine), len(mine) - len(lacking)):
            with TemporaryDirectory(dir=context.scratch) as folder:
                self._store(self._keys[scan], save(Path(folder)), Path(folder), pack)
        pack.publish()

    def collect_records(self) -> dict[str, RecordT] | None:
        packed, has_result = self._locate_packed()[0], self._make_result_check()
        single = [key for key in self._keys.values() if key not in packed]
        if not all(map(has_result, single)):
            return None
        map_requests(self._context.store, "reading results", self._results.find, single)

        def build_record(key: str) -> RecordT:
            pack = packed.get(key, "")
            stored = self._files.read_contents(pack)[key] if pack else self._results[key]
            return self._kind.model_validate(stored.summary | {"key": key, "pack": pack})

        return {scan: build_record(key) for scan, key in self._keys.items()}

    def _list_own_scans(self) -> list[str]:
        """Deal the scans out in turn: in blocks if they are packed, so neighbours share a pack."""
        shards = 1 if self._context.only_gathers else self._context.step.shards
        count = len(self._keys)
        block = max(count // (shards * BLOCKS_PER_SHARD), 1) if self._packs_results else 1
        return [s for n, s in enumerate(self._keys) if n // block % shards == self._context.shard]

    def _locate_packed(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return each packed scan's pack: of those with only this step's scans, and of others."""
        packs = sorted({*list_packs(self._results, self._family)} - self._unrelated_packs)
        read = map_requests(self._context.store, "listing packs", self._list_packed, packs)
        usable: dict[str, str] = {}
        shared: dict[str, str] = {}
        for pack, contents in zip(packs, read, strict=True):
            located = usable if self._wanted.issuperset(contents) else shared
            located |= dict.fromkeys(contents, pack)
        return usable, shared

    def _list_packed(self, pack: str) -> Collection[str]:
        """Return a pack's scans, or none if none is wanted: a store may hold millions of those."""
        if not self._wanted.isdisjoint(contents := self._files.read_contents(pack)):
            return contents
        self._unrelated_packs.add(pack)
        del self._files.contents[pack]
        return ()

    def _make_result_check(self) -> Callable[[str], bool]:
        """Return a test for a result of a scan's own. For many in a bucket, it uses one listing."""
        if not self._packs_results:
            return lambda key: self._results.find(key) is not None
        folder = next(iter(self._wanted)).rpartition("/")[0]
        return set(self._results.list_done(folder)).__contains__

    def _copier(self, key: str, pack: str) -> Callable[[Path], ScanRecord]:
        def copy(folder: Path) -> ScanRecord:
            self._files.unpack(ScanRecord(key=key, pack=pack), folder)
            return self._kind.model_validate(self._files.read_contents(pack)[key].summary)

        return copy

    def _store(self, key: str, record: ScanRecord, folder: Path, pack: PackWriter) -> None:
        paths = sorted(folder.iterdir()) if self._packs_results else []
        is_small = sum(path.stat().st_size for path in paths) <= MOST_PACKED_BYTES
        if self._packs_results and is_small and not any(path.is_dir() for path in paths):
            pack.add(key, record.model_dump(mode="json", exclude_defaults=True), paths)
        else:
            self._results.publish(key, record, self._results.upload(key, folder))
