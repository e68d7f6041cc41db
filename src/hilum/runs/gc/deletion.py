"""Removing the garbage, while runs that want to start wait."""

from hilum.errors import DiskFullError
from hilum.runs.gc.garbage import Garbage, find_garbage
from hilum.runs.gc.lock import GcLock
from hilum.runs.gc.retention import RetentionPolicy
from hilum.store import Store
from hilum.telemetry import log_progress


def collect_garbage(store: Store, policy: RetentionPolicy) -> Garbage:
    """Delete what the policy does not retain, and return what was deleted."""
    with GcLock(store) as lock:
        early = Garbage() if lock.take() else _make_room(store, policy, lock)
        garbage = find_garbage(store, policy)
        done = 0
        for stage in garbage.stages:
            for start in range(0, len(stage), store.discards_at_once):
                lock.require_held()
                store.discard(*(batch := stage[start : start + store.discards_at_once]))
                done += len(batch)
                log_progress("removing", done, len(garbage.objects))
        for folder in early.folders + garbage.folders:
            lock.require_held()
            store.prune(folder)
    garbage.runs = sorted({*early.runs, *garbage.runs})
    garbage.objects = early.objects | garbage.objects
    return garbage


def _make_room(store: Store, policy: RetentionPolicy, lock: GcLock) -> Garbage:
    """Delete garbage until the lock fits. No run can start in so full a store, so this is safe."""
    garbage = find_garbage(store, policy)
    removed = Garbage(garbage.runs, folders=garbage.folders)
    for info, what in garbage.objects.items():
        if lock.take():
            return removed
        store.discard(info)
        removed.add(what, [info])
    if lock.take():
        return removed
    raise DiskFullError(
        f"{store.uri} is still full, and {len(removed.objects)} objects were all that could go. "
        "Delete more runs, or free other space on its disk."
    )
