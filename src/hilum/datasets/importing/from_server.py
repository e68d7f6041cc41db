"""Copying a DICOMweb server's series to a target. It may be killed at any point and run again.

DICOMweb does not say when a series is complete. So a series counts as whole once every listed
instance is here, and a second listing some time after the first is the same. Until then its folder
has an import's marker.
"""

import posixpath
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from hilum.datasets.discovery import is_import_marker
from hilum.datasets.importing.copying import require_folder
from hilum.datasets.importing.state import read_markers, write_markers
from hilum.dicomweb.connection import Connection, RequestError
from hilum.dicomweb.retrieving import OwnResultError, retrieve_instance
from hilum.dicomweb.searching import Series, find_series, list_instances
from hilum.errors import RefusalError
from hilum.spec.query import Query
from hilum.store import Store
from hilum.telemetry import log, log_progress

PARALLEL_INSTANCES = 4
WAIT_AT_ONCE_S = 10


@dataclass
class FetchSummary:
    whole: list[Series] = field(default_factory=list)  # now at the target, new or not
    already_there: int = 0  # of those
    copied: int = 0  # files
    copied_bytes: int = 0
    arriving: list[Series] = field(default_factory=list)  # and so left for later
    failed: dict[str, str] = field(default_factory=dict)  # why, by the series' UID


class _Unsettled(NamedTuple):
    series: Series
    keys: set[str]  # of the first listing
    due: float  # when the second may be made
    sizes_bytes: list[int]  # of the files that were copied


def import_series(connection: Connection, query: Query, target: Store) -> FetchSummary:
    """Copy the series that match to STUDY/SERIES/INSTANCE.dcm, by their UIDs."""
    require_folder(target)
    matches = find_series(connection, query)
    importer = _Importer(connection, target)
    for done, series in enumerate(matches, 1):
        importer.fetch(series)
        importer.settle(wait=False)
        log_progress("fetching series", done, len(matches))
    importer.settle(wait=True)
    return importer.summary


def locate_series(series: Series) -> str:
    return f"{series.study}/{series.uid}"


def is_imported(series: Series, target: Store) -> bool:
    files, markers = _list_copies(series, target)
    return bool(files) and not markers


def _list_copies(series: Series, target: Store) -> tuple[set[str], set[str]]:
    """Return the keys of a series' files, and those of its markers."""
    keys = {entry.key for entry in target.entries(locate_series(series))}
    markers = set(filter(is_import_marker, keys))
    return keys - markers, markers


class _Importer:
    def __init__(self, connection: Connection, target: Store) -> None:
        self._connection, self._target = connection, target
        self._unsettled: deque[_Unsettled] = deque()
        self.summary = FetchSummary()

    def fetch(self, series: Series) -> None:
        with self._leave_out_on_failure(series):
            keys = self._list_on_server(series)
            due = time.monotonic() + self._connection.server.settle_s
            files, markers = _list_copies(series, self._target)
            if keys <= files and not markers:
                self.summary.whole.append(series)
                self.summary.already_there += 1
                return
            if markers:
                self._discard_drafts(series)
            missing = keys - files
            # As files to replace, or another import would take their presence for the end.
            write_markers(self._target, missing, replacing=missing)
            pool = ThreadPoolExecutor(PARALLEL_INSTANCES)
            try:
                sizes_bytes = list(pool.map(partial(self._copy, series), sorted(missing)))
            finally:
                pool.shutdown(cancel_futures=True)
            self._unsettled.append(_Unsettled(series, keys, due, sizes_bytes))

    def settle(self, *, wait: bool) -> None:
        """List each fetched series again once that is due, and keep it if it has not changed."""
        while self._unsettled:
            if (left_s := self._unsettled[0].due - time.monotonic()) <= 0:
                self._settle_one(self._unsettled.popleft())
            elif wait:
                log.warning("waiting to see whether series are still arriving", s=round(left_s))
                time.sleep(min(left_s, WAIT_AT_ONCE_S))
            else:
                return

    def _settle_one(self, fetched: _Unsettled) -> None:
        series = fetched.series
        with self._leave_out_on_failure(series):
            if self._list_on_server(series) != fetched.keys:
                self.summary.arriving.append(series)
                self._withdraw(series)
                return
            files, markers = _list_copies(series, self._target)
            if not fetched.keys <= files:
                raise RequestError("some of its files were deleted meanwhile")
            for marker in markers:
                self._target.delete(marker)
            self.summary.whole.append(series)
            self.summary.copied += len(fetched.sizes_bytes)
            self.summary.copied_bytes += sum(fetched.sizes_bytes)

    def _copy(self, series: Series, key: str) -> int:
        uid = posixpath.basename(key).removesuffix(".dcm")
        content = retrieve_instance(self._connection, series, uid)
        self._target.write(key, content)
        return len(content)

    @contextmanager
    def _leave_out_on_failure(self, series: Series) -> Iterator[None]:
        try:
            yield
        except RequestError as error:
            if not isinstance(error, OwnResultError):
                self.summary.failed[series.uid] = str(error)
                log.warning("not fetched", series=series.uid, cause=str(error))
            self._withdraw(series)

    def _withdraw(self, series: Series) -> None:
        """Delete what has come of a new series, so that its marker does not hold up the others.

        A series with files from a finished import loses nothing, and stays marked.
        """
        files, markers = _list_copies(series, self._target)
        found = read_markers(self._target, markers).values()
        if files <= {key for marker in found for key in marker.files}:
            for key in (*files, *markers):
                self._target.delete(key)
            self._target.prune(series.study)

    def _discard_drafts(self, series: Series) -> None:
        with suppress(RefusalError):  # a bucket's policy may allow writing, but not this
            for draft in list(self._target.unfinished(locate_series(series))):
                self._target.discard(draft)

    def _list_on_server(self, series: Series) -> set[str]:
        uids = list_instances(self._connection, series)
        return {f"{locate_series(series)}/{uid}.dcm" for uid in uids}
