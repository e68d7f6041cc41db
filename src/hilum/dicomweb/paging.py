"""Getting all the results of a search from a server that hands out only some at a time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any

from hilum.dicomweb.connection import Connection, RequestError
from hilum.dicomweb.results import Result, read_uid, read_values

Search = Callable[..., list[Any]]  # a method of DICOMwebClient
Filters = dict[str, str]

PAGE = 200  # the most that some servers allow
SMALLEST_CAP = 10  # that a server is expected to have
UNSUPPORTED = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_IMPLEMENTED)
# How each is written, its smallest step, and what completes the end of a range.
SCALES = {
    "StudyDate": ("%Y%m%d", timedelta(days=1), ""),
    "StudyTime": ("%H%M%S", timedelta(seconds=1), ".999999"),
}


def read_pages(connection: Connection, search: Search, uid: str, wanted: Filters) -> list[Result]:
    """Return each result once. A short page proves nothing, as a server may have its own limit."""
    found: dict[tuple[str, ...], Result] = {}
    limit: int | None = PAGE
    offset, may_have_more = 0, False
    while True:
        request = partial(search, search_filters=wanted, limit=limit, offset=offset or None)
        page, is_cut, known = connection.call(request), connection.has_more_results, len(found)
        found |= {_identify(result, uid): result for result in page}
        if limit and len(found) > known:
            offset, may_have_more = offset + len(page), is_cut or len(page) == limit
        elif limit and page and may_have_more:  # it ignores the offset, so ask for all at once
            offset, limit = 0, None
        elif is_cut:
            raise RequestError("the server returns only a part of the matches, and not the rest")
        else:
            return list(found.values())


def read_past_cap(
    connection: Connection, search: Search, uid: str, wanted: Filters
) -> list[Result]:
    """Return the results of a search, also those beyond a cap that the server does not admit to.

    Orthanc's LimitFindResults is such a cap, which no offset gets past. So the search is repeated
    in parts, by date and then by time. A part that has as many results as the whole is split again.
    """
    read = partial(read_pages, connection, search, uid)
    whole = read(wanted)
    found = {_identify(result, uid): result for result in whole}
    suspects = [(wanted, whole)] if len(whole) >= SMALLEST_CAP else []
    while suspects:
        for part in _split(*suspects.pop()):
            try:
                results = read(part)
            except RequestError as error:
                if error.status in UNSUPPORTED:  # not every server matches ranges of times
                    continue
                raise
            found |= {_identify(result, uid): result for result in results}
            if sum(_lies_in(result, part) for result in results) >= len(whole):
                suspects.append((part, results))
    return list(found.values())


def _split(wanted: Filters, results: list[Result]) -> list[Filters]:
    """Divide a search into what lies before, at and after its middle result, if it has a range."""
    for keyword, (form, step, tail) in SCALES.items():
        first, dash, last = wanted.get(keyword, "-").partition("-")
        if not dash or (first and last.startswith(first)):
            continue
        texts = sorted(_read_moment(one, keyword) for one in results if _lies_in(one, wanted))
        try:
            middle = datetime.strptime(texts[len(texts) // 2], form)
            before, at, after = (f"{middle + n * step:{form}}" for n in (-1, 0, 1))
        except (IndexError, ValueError, OverflowError):
            return []
        ranges = [f"{at}-{at}{tail}"]
        if first <= before < at:  # a time wraps around at midnight
            ranges.append(f"{first}-{before}{tail}")
        if at < after <= (last or after):
            ranges.append(f"{after}-{last}")
        return [wanted | {keyword: one} for one in ranges]
    return []


def _lies_in(result: Result, wanted: Filters) -> bool:
    """Tell whether a result is within the ranges, which a server may have ignored."""
    for keyword in SCALES.keys() & wanted.keys():
        first, dash, last = wanted[keyword].partition("-")
        moment = _read_moment(result, keyword)
        if dash and not first <= moment <= (last or moment):
            return False
    return True


def _read_moment(result: Result, keyword: str) -> str:
    """Return a date, or a time in whole seconds, in a form that sorts."""
    return "".join(read_values(result, keyword)[:1]).partition(".")[0].ljust(6, "0")


def _identify(result: Result, uid: str) -> tuple[str, ...]:
    return *read_values(result, "StudyInstanceUID"), read_uid(result, uid)
