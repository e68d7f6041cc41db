"""Finding series and their instances, by QIDO-RS."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial

from dicomweb_client import DICOMwebClient

from hilum.dicomweb.connection import Connection, RequestError
from hilum.dicomweb.paging import SCALES, Filters, read_pages, read_past_cap
from hilum.dicomweb.results import Result, has_attribute, matches, read_uid, read_values
from hilum.errors import HilumError, RefusalError
from hilum.imaging.io.dicom.label_files import HILUM
from hilum.spec.query import STUDY_KEYWORDS, Query
from hilum.telemetry import log, log_progress

COUNT = "NumberOfSeriesRelatedInstances"
ESCAPED = re.compile(r"[^-\w.*,]+", re.ASCII)


@dataclass(frozen=True, order=True)
class Series:
    study: str
    uid: str


def find_series(connection: Connection, query: Query) -> list[Series]:
    """Return the series that match, other than the results that Hilum has sent."""
    filters = query.build_filters(date.today())
    of_study = {key: value for key, value in filters.items() if key in STUDY_KEYWORDS}
    of_series = {key: value for key, value in filters.items() if key not in of_study}
    finder = _Finder(connection)
    try:
        if of_study:
            studies, found = finder.find_studies(of_study), set[Series]()
            for done, study in enumerate(studies, 1):
                found |= finder.find_series(of_series, study)
                log_progress("searching studies", done, len(studies))
        else:
            found = finder.find_series(of_series)
    except RequestError as error:
        kind = HilumError if (error.status or 0) >= 500 else RefusalError
        raise kind(
            f"{connection.server.url} cannot be searched: {error}. Check the query, the account's "
            "rights, and that the URL is DICOMweb's root, such as https://HOST/dicom-web."
        ) from None
    if unchecked := sorted(finder.unchecked):
        log.warning("the server does not show that it has matched", keywords=unchecked)
    return sorted(found)


class _Finder:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.unchecked: set[str] = set()  # the keywords that results did not show

    def find_studies(self, wanted: Filters) -> list[str]:
        search = partial(DICOMwebClient.search_for_studies, fields=[*wanted, *SCALES])
        read = partial(read_past_cap, self._connection, search, "StudyInstanceUID")
        return [read_uid(result, "StudyInstanceUID") for result in self._find(read, wanted)]

    def find_series(self, wanted: Filters, study: str | None = None) -> set[Series]:
        fields = [*wanted, "Manufacturer", *(() if study else SCALES)]
        search = partial(DICOMwebClient.search_for_series, study_instance_uid=study, fields=fields)
        reader = read_pages if study else read_past_cap
        results = self._find(partial(reader, self._connection, search, "SeriesInstanceUID"), wanted)
        return {
            Series(study or read_uid(one, "StudyInstanceUID"), read_uid(one, "SeriesInstanceUID"))
            for one in results
            if not any(map(HILUM.match, read_values(one, "Manufacturer")))
        }

    def _find(self, read: Callable[[Filters], list[Result]], wanted: Filters) -> list[Result]:
        results = read(wanted)
        wider = {key: ESCAPED.sub("*", value) for key, value in wanted.items()}
        # Debian's Orthanc finds nothing by a value that a URL must escape.
        if is_widened := not results and wider != wanted:
            with suppress(RequestError):  # another server may allow no wildcard there
                results = read(wider)
        # A server ignores what it cannot match, and then returns too much.
        for key, value in wanted.items():
            if is_widened or any(has_attribute(result, key) for result in results):
                results = [result for result in results if matches(result, key, value)]
            elif results:
                self.unchecked.add(key)
        return results


def list_instances(connection: Connection, series: Series) -> set[str]:
    """Return the UIDs of all the instances that the server has of a series now."""
    count, uid = _count_instances(connection, series), "SOPInstanceUID"
    search = partial(
        DICOMwebClient.search_for_instances,
        study_instance_uid=series.study,
        series_instance_uid=series.uid,
    )
    uids = {read_uid(result, uid) for result in read_pages(connection, search, uid, {})}
    if len(uids) < count:  # a server may cap its searches and not say so
        results = connection.call(lambda c: c.retrieve_series_metadata(series.study, series.uid))
        uids |= {read_uid(result, uid) for result in results}
    if len(uids) < max(count, 1):
        raise RequestError(f"the server lists {len(uids)} of its {count} instances")
    return uids


def has_instance(connection: Connection, series: Series, uid: str) -> bool:
    """Tell whether the server shows that it has an instance. One that only receives does not."""
    wanted = {"SOPInstanceUID": uid}
    try:
        results = connection.call(
            lambda c: c.search_for_instances(series.study, series.uid, search_filters=wanted)
        )
        return any(read_uid(result, "SOPInstanceUID") == uid for result in results)
    except RequestError:
        return False


def _count_instances(connection: Connection, series: Series) -> int:
    """Return the number of instances that the server gives for a series, or else 0."""
    wanted = {"SeriesInstanceUID": series.uid}
    results = connection.call(
        lambda client: client.search_for_series(series.study, search_filters=wanted, fields=[COUNT])
    )
    own = [result for result in results if read_uid(result, "SeriesInstanceUID") == series.uid]
    counts = [text for result in own for text in read_values(result, COUNT)]
    return max((int(text) for text in counts if text.isdecimal()), default=0)
