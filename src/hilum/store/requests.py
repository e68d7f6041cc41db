"""Making many small requests to a store without waiting for each in turn."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hilum.store.base import Store
from hilum.store.folder import FolderStore
from hilum.telemetry import REPORT_EVERY_S, track

PARALLEL_REQUESTS = 16

ItemT = TypeVar("ItemT")
ResponseT = TypeVar("ResponseT")


def is_bucket(store: Store) -> bool:
    return not isinstance(store, FolderStore)


def map_requests(
    store: Store,
    activity: str,
    request: Callable[[ItemT], ResponseT],
    items: Sequence[ItemT],
    at_once: int = PARALLEL_REQUESTS,
) -> list[ResponseT]:
    """Return the response for each item, logging progress. A folder is faster without threads."""
    pool = ThreadPoolExecutor(at_once)
    try:
        responses = pool.map(request, items) if is_bucket(store) else map(request, items)
        return list(track(activity, responses, len(items), quiet_s=REPORT_EVERY_S))
    finally:
        pool.shutdown(cancel_futures=True)
