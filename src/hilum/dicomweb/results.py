"""Reading the results of a search, which are datasets in DICOM's JSON."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from pydicom.tag import Tag

from hilum.dicomweb.connection import RequestError

Result = Mapping[str, Any]

# A UID becomes a file's name. Anonymisers write some with letters, against the standard.
SAFE_UID = re.compile(r"[0-9A-Za-z][-0-9A-Za-z._]{0,127}")


def matches(result: Result, keyword: str, wanted: str) -> bool:
    """Tell whether a result may match, as leniently as any server would."""
    if keyword.endswith("Time"):
        return True
    values = read_values(result, keyword) or [""]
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


def read_values(result: Result, keyword: str) -> list[str]:
    try:
        values = result.get(_format_tag(keyword), {}).get("Value") or []
        names = [part for value in values if isinstance(value, dict) for part in value.values()]
    except (AttributeError, TypeError):
        raise RequestError("the server's answer is not what DICOMweb asks for") from None
    return [str(value) for value in names or values if value is not None]


def read_uid(result: Result, keyword: str) -> str:
    uid = "".join(read_values(result, keyword)[:1]).strip(" \0")
    if not SAFE_UID.fullmatch(uid):
        raise RequestError(f"the server returns a result without a valid {keyword}")
    return uid


def has_attribute(result: Result, keyword: str) -> bool:
    return _format_tag(keyword) in result


def _format_tag(keyword: str) -> str:
    return f"{Tag(keyword):08X}"
