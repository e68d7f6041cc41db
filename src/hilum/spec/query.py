"""Which series to fetch from a DICOMweb server, and how a spec names a server."""

import re
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from typing import Annotated, Self

from pydantic import Field, model_validator

from hilum.spec.base import Recipe

SERVER_SCHEME = "dicomweb://"
NAMED_SERVER = rf"^{SERVER_SCHEME}[a-z0-9]([-a-z0-9]*[a-z0-9])?$"

# What a search can match at each level.
STUDY_KEYWORDS = (
    *("AccessionNumber", "InstitutionName", "IssuerOfPatientID", "ModalitiesInStudy"),
    *("PatientBirthDate", "PatientID", "PatientName", "PatientSex", "ReferringPhysicianName"),
    *("StudyDate", "StudyDescription", "StudyID", "StudyInstanceUID", "StudyTime"),
)
SERIES_KEYWORDS = (
    *("BodyPartExamined", "Manufacturer", "ManufacturerModelName", "Modality", "ProtocolName"),
    *("PerformedProcedureStepStartDate", "PerformedProcedureStepStartTime", "SeriesDate"),
    *("SeriesDescription", "SeriesInstanceUID", "SeriesNumber", "SeriesTime", "StationName"),
)
PRIVATE_KEYWORDS = ("PatientName", "PatientBirthDate")  # refused in a spec, which is stored
ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")


class Query(Recipe):
    match: dict[str, Annotated[str, Field(min_length=1, max_length=2000)]] = Field(
        default={}, max_length=32
    )
    """The values that a series or its study must have, by DICOM keyword, as in `{Modality: CT, StudyDescription: "*CHEST*"}`. Dates may be ranges, as in `20240101-20240331`."""
    last_days: int | None = Field(default=None, ge=0, le=36500)
    """Take only the studies whose StudyDate is today, or at most this many days ago."""

    ALWAYS_STORED = "match last_days"

    def build_filters(self, today: date) -> dict[str, str]:
        """Return the values to match, as DICOM writes them."""
        filters = {
            keyword: ISO_DATE.sub(r"\1\2\3", value) if keyword.endswith("Date") else value
            for keyword, value in self.match.items()
        }
        if self.last_days is not None:  # with no end, as the scanner's clock may be a day ahead
            filters["StudyDate"] = f"{today - timedelta(self.last_days):%Y%m%d}-"
        return filters

    @model_validator(mode="after")
    def _can_be_searched(self) -> Self:
        if not self.match and self.last_days is None:
            raise ValueError("an empty query would fetch all that the server has; narrow it")
        if "StudyDate" in self.match and self.last_days is not None:
            raise ValueError("give either StudyDate or the number of days, not both")
        known = {keyword.lower(): keyword for keyword in (*STUDY_KEYWORDS, *SERIES_KEYWORDS)}
        for keyword, value in self.build_filters(date.today()).items():
            if keyword not in known.values():
                nearest = known[get_close_matches(keyword.lower(), known, n=1, cutoff=0)[0]]
                raise ValueError(
                    f"a search for studies and series cannot match '{keyword}'; the nearest "
                    f"keyword that it can is '{nearest}'"
                )
            if keyword.endswith("Date") and not _is_date_range(value):
                raise ValueError(
                    f"write {keyword} as 20240131, 20240101-20240131, 20240101- or -20240131"
                )
        return self


def parse_server_name(address: str) -> str | None:
    """Return the NAME of `dicomweb://NAME`, or None for any other address."""
    return address.removeprefix(SERVER_SCHEME) if address.startswith(SERVER_SCHEME) else None


def _is_date_range(text: str) -> bool:
    if not re.fullmatch(r"\d{8}(-(\d{8})?)?|-\d{8}", text):
        return False
    try:
        ends = [datetime.strptime(end, "%Y%m%d") for end in text.split("-") if end]
    except ValueError:
        return False
    return ends[0] <= ends[-1]
