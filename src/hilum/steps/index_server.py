"""A DICOMweb server as a run's source: the series that match now, copied outside the store."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from hilum.datasets.importing.from_server import import_series, is_imported, locate_series
from hilum.datasets.manifest import Manifest
from hilum.dicomweb.connection import Connection
from hilum.dicomweb.searching import Series, find_series
from hilum.dicomweb.server import Server
from hilum.errors import HilumError, NoScansError, list_few, pluralise
from hilum.pipeline.summaries import IndexSummary
from hilum.spec.data import DataSpec
from hilum.steps.run_index import Index
from hilum.store import Entry, Store
from hilum.worker.dicom_destination import open_dicom_destination


def index_server(
    data: DataSpec, store: Store, list_copies: Callable[[Store], Index], *, fetch: bool
) -> Index:
    """Index the series that match. It has no cases on a night without a scan for the run."""
    copies = open_dicom_destination(f"scans/{data.server}", store)
    whole, remarks = _fetch(data, copies) if fetch else _find_fetched(data, copies)
    index = Index(Manifest(source=copies.uri, cases={}), {}, IndexSummary(scans=0))
    if whole:
        try:
            index = list_copies(cast(Store, _Folders(copies, map(locate_series, whole))))
        except NoScansError:
            remarks.append("None is a scan that the model takes and that data.series selects.")
    index.manifest.notes[:0] = remarks
    index.summary.remark = " ".join(remarks)
    return index


def _fetch(data: DataSpec, copies: Store) -> tuple[list[Series], list[str]]:
    """Return the series that are now whole among the copies, and remarks on all that match."""
    assert data.query
    connection = Connection(Server.at(data.source), waits_from_start=True)
    done = import_series(connection, data.query, copies)
    remarks = [_describe_matches(len(done.whole) + len(done.arriving) + len(done.failed))]
    if done.arriving:
        arriving = pluralise(len(done.arriving), "is", "are")
        remarks.append(f"{arriving} still arriving, and left for a later run.")
    if done.failed:
        causes = list_few([f"{series} ({cause})" for series, cause in done.failed.items()])
        remarks.append(f"{len(done.failed)} could not be fetched: {causes}.")
        if not (data.allow_refused and done.whole):
            raise HilumError(" ".join(remarks), "FetchFailed")
    # The thinnest series may be the one that is arriving, and the study would be read twice.
    chooses = data.series and data.series.thinnest_axial
    waiting = {series.study for series in done.arriving if chooses}
    whole = [series for series in done.whole if series.study not in waiting]
    if others := len(done.whole) - len(whole):
        remarks.append(f"{pluralise(others, 'more waits', 'more wait')} for the rest of a study.")
    return whole, remarks


def _find_fetched(data: DataSpec, copies: Store) -> tuple[list[Series], list[str]]:
    assert data.query
    matches = find_series(Connection(Server.at(data.source)), data.query)
    whole = [series for series in matches if is_imported(series, copies)]
    remarks = [_describe_matches(len(matches))]
    if missing := len(matches) - len(whole):
        remarks.append(f"This plan leaves out the {missing} that no run has fetched yet.")
    return whole, remarks


def _describe_matches(count: int) -> str:
    return f"{pluralise(count, 'series matches', 'series match')} the query."


class _Folders:
    """A store that lists only some of its folders, so that earlier nights cost a run nothing."""

    def __init__(self, store: Store, folders: Iterable[str]) -> None:
        self._store, self._folders = store, sorted(folders)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def entries(self) -> Iterator[Entry]:
        return (entry for folder in self._folders for entry in self._store.entries(folder))

    walk = entries
