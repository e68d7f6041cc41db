"""Finding series and their instances, by QIDO-RS."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from dicomweb_client import DICOMwebClient
from pydicom.tag import Tag

from hilum.dicomweb.connection import Connection, RequestError
from hilum.errors import HilumError, RefusalError
from hilum.imaging.io.dicom.label_files import HILUM
from hilum.spec.query import STUDY_KEYWORDS, Query
from hilum.telemetry import log, log_progress

Result = Mapping[str, Any]  # a dataset in DICOM's JSON
Search = Callable[..., list[Any]]  # a method of DICOMwebClient

PAGE = 200  # the most that some servers allow
COUNT = "NumberOfSeriesRelatedInstances"
ESCAPED = re.compile(r"[^-\w.*,]+", re.ASCII)
# A UID becomes a file's name. Anonymisers write some with letters, against the standard.
SAFE_UID = re.compile(r"[0-9A-Za-z][-0-9A-Za-z._]{0,127}")


@dataclass(frozen=True, order=True)
class Series:
    study: str
    uid: str


def find_series(connection: Connection, query: Query) -> list[Series]:
    """Return the series that match, other than the results that Hilum has sent."""
    filters = query.build_filters(date.today())
    of_study = {key: value for key, value in filters.items() if key in STUDY_KEYWORDS}
    of_series = {key: value for key, value in filters.items() if key not in of_study}
    found, unchecked = set[Series](), set[str]()

    def find(search: Search, uid: str, wanted: dict[str, str], *fields: str) -> list[Result]:
        search = partial(search, fields=[*wanted, *fields])
        results = list(_read_pages(connection, partial(search, search_filters=wanted), uid))
        wider = {key: ESCAPED.sub("*", value) for key, value in wanted.items()}
        # Debian's Orthanc finds nothing by a value that a URL must escape.
        if is_widened := not results and wider != wanted:
            results = list(_read_pages(connection, partial(search, search_filters=wider), uid))
        # A server ignores what it cannot match, and then returns too much.
        for key, value in wanted.items():
            if is_widened or any(_format_tag(key) in result for result in results):
                results = [result for result in results if _matches(result, key, value)]
            elif results:
                unchecked.add(key)
        return results

    try:
        studies: list[str | None] = [None]
        if of_study:
            results = find(DICOMwebClient.search_for_studies, "StudyInstanceUID", of_study)
            studies = [_read_uid(result, "StudyInstanceUID") for result in results]
        for done, study in enumerate(studies, 1):
            search = partial(DICOMwebClient.search_for_series, study_instance_uid=study)
            for result in find(search, "SeriesInstanceUID", of_series, "Manufacturer"):
                if not any(map(HILUM.match, _read_values(result, "Manufacturer"))):
                    own_study = study or _read_uid(result, "StudyInstanceUID")
                    found.add(Series(own_study, _read_uid(result, "SeriesInstanceUID")))
            log_progress("searching studies", done, len(studies))
    except RequestError as error:
        kind = HilumError if (error.status or 0) >= 500 else RefusalError
        raise kind(
            f"{connection.server.url} cannot be searched: {error}. Check the query, the account's "
            "rights, and that the URL is DICOMweb's root, such as https://HOST/dicom-web."
        ) from None
    if unchecked:
        log.warning("the server does not show that it has matched", keywords=sorted(unchecked))
    return sorted(found)


def list_instances(connection: Connection, series: Series) -> set[str]:
    """Return the UIDs of all the instances that the server has of a series now."""
    count, uid = _count_instances(connection, series), "SOPInstanceUID"
    search = partial(
        DICOMwebClient.search_for_instances,
        study_instance_uid=series.study,
        series_instance_uid=series.uid,
    )
    uids = {_read_uid(result, uid) for result in _read_pages(connection, search, uid)}
    if len(uids) < count:  # a server may cap its searches and not say so
        results = connection.call(lambda c: c.retrieve_series_metadata(series.study, series.uid))
        uids |= {_read_uid(result, uid) for result in results}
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
        return any(_read_uid(result, "SOPInstanceUID") == uid for result in results)
    except RequestError:
        return False


def _count_instances(connection: Connection, series: Series) -> int:
    """Return the number of instances that the server gives for a series, or else 0."""
    wanted = {"SeriesInstanceUID": series.uid}
    results = connection.call(
        lambda client: client.search_for_series(series.study, search_filters=wanted, fields=[COUNT])
    )
    own = [result for result in results if _read_uid(result, "SeriesInstanceUID") == series.uid]
    counts = [text for result in own for text in _read_values(result, COUNT)]
    return max((int(text) for text in counts if text.isdecimal()), default=0)


def _read_pages(connection: Connection, search: Search, uid: str) -> Iterator[Result]:
    """Yield each result once. A short page proves nothing, as a server may have its own limit."""
    seen: set[tuple[str, ...]] = set()
    limit: int | None = PAGE
    offset, may_have_more = 0, False
    while True:
        page = connection.call(partial(search, limit=limit, offset=offset or None))
        is_cut = connection.has_more_results
        new = {(*_read_values(one, "StudyInstanceUID"), _read_uid(one, uid)): one for one in page}
        new = {key: result for key, result in new.items() if key not in seen}
        seen.update(new)
        yield from new.values()
        if new and limit:
            offset, may_have_more = offset + len(page), is_cut or len(page) == limit
        elif limit and page and may_have_more:  # it ignores the offset, so ask for all at once
            offset, limit = 0, None
        elif is_cut:
            message = "the server returns only a part of the matches, and not the next part"
            raise RequestError(message)
        else:
            return


def _matches(result: Result, keyword: str, wanted: str) -> bool:
    """Tell whether a result may match, as leniently as any server would."""
    if keyword.endswith("Time"):
        return True
    values = _read_values(result, keyword) or [""]
    if keyword.endswith("Date"):
        first, dash, last = wanted.partition("-")
        last = last or ("99999999" if dash else first)
        return any(first <= re.sub(r"\D", "", value) <= last for value in values if value)
    patterns = [wanted, *re.split(r"[,\\]", wanted)]
    return any(
        fnmatchcase(_normalise(value), _normalise(pattern).replace("[", "[[]"))
        for value in values
        for pattern in patterns
    )


def _normalise(text: str) -> str:
    return text.strip().rstrip("^").casefold()


def _read_values(result: Result, keyword: str) -> list[str]:
    try:
        values = result.get(_format_tag(keyword), {}).get("Value") or []
        names = [part for value in values if isinstance(value, dict) for part in value.values()]
    except (AttributeError, TypeError):
        raise RequestError("the server's answer is not what DICOMweb asks for") from None
    return [str(value) for value in names or values if value is not None]


def _read_uid(result: Result, keyword: str) -> str:
    uid = "".join(_read_values(result, keyword)[:1]).strip(" \0")
    if not SAFE_UID.fullmatch(uid):
        raise RequestError(f"the server returns a result without a valid {keyword}")
    return uid


def _format_tag(keyword: str) -> str:
    return f"{Tag(keyword):08X}"
