"""Training on more scans than scratch space holds, by fetching them as they are needed."""

import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.imaging.prepared import ScanOpener, skip_prefetch
from hilum.pipeline.step import Step
from hilum.settings import read_settings
from hilum.spec.run import RunSpec
from hilum.store.requests import is_bucket
from hilum.telemetry import log
from hilum.worker.context import Context
from hilum.worker.scan_cache import ScanCache, Slot, open_mapped
from hilum.worker.scan_fetcher import Fetcher
from hilum.worker.scans import PreparedScans

GIB = 2**30
SHARE_FOR_SCANS = 0.9  # the rest is for tables, models and logs


class StreamedScan(NamedTuple):
    open: ScanOpener
    prefetch: Callable[[], None]


@contextmanager
def stream_scans(context: Context, cases: Sequence[Case], at_once: int | None) -> Iterator[None]:
    """Supply scans to a training that needs `at_once` of them at a time, or any if it is None.

    Scans that need no copies, or that all fit, are staged first.
    """
    scans = PreparedScans(context)
    if at_once and is_bucket(context.store):
        sizes_bytes, room_bytes = scans.sizes_bytes(cases), _room_bytes(context)
        if (data_bytes := sum(sizes_bytes.values())) > room_bytes:
            _require_room(context, list(sizes_bytes.values()), at_once, room_bytes)
            log.info("streaming scans", data_bytes=data_bytes, room_bytes=room_bytes)
            with Fetcher(ScanCache(context.scratch), scans.fetch, sizes_bytes, room_bytes):
                yield
            return
    scans.stage(cases)
    yield


def get_streamed_scan(context: Context, case: Case) -> StreamedScan:
    """Return access to a scan, for a rank or data loader that runs within `stream_scans`."""
    if (cache := ScanCache(context.scratch)).folder.exists():
        slot = Slot(cache, case.id)
        return StreamedScan(slot.open, slot.prefetch)
    return StreamedScan(partial(open_mapped, PreparedScans(context).staged(case)), skip_prefetch)


def _room_bytes(context: Context) -> int:
    limits_gib = context.spec.resources.steps.train.scratch_gib, read_settings().scratch_gib
    limits = [shutil.disk_usage(context.scratch).free, *(gib * GIB for gib in limits_gib if gib)]
    return int(SHARE_FOR_SCANS * min(limits))


def window_sizes(sizes_bytes: Iterable[float], at_once: int, readers: int) -> list[float]:
    """Return the sizes of the largest scans that may have to be in scratch space together."""
    # Each reader may hold one scan while it waits for another, which must then still fit.
    return sorted(sizes_bytes, reverse=True)[: max(at_once, readers) + 1]


def count_readers(spec: RunSpec, step: Step) -> int:
    return step.processes * max(spec.resources.loader_workers, 1)


def _require_room(context: Context, sizes_bytes: list[int], at_once: int, room_bytes: int) -> None:
    readers = count_readers(context.spec, context.step)
    largest = window_sizes(sizes_bytes, at_once, readers)
    if sum(largest) > room_bytes:
        needed_gib = math.ceil(1000 * sum(largest) / SHARE_FOR_SCANS / GIB) / 1000
        setting = (
            "detection.sampling.scansAtOnce" if at_once >= readers else "resources.loaderWorkers"
        )
        raise RefusalError(
            f"Training needs {needed_gib:g} GiB of scratch space, for {len(largest)} scans at a "
            f"time, and has {room_bytes / SHARE_FOR_SCANS / GIB:.3f}. Raise "
            "resources.steps.train.scratchGib, set HILUM_SCRATCH to a disk with that much free, "
            f"or lower {setting}."
        )
