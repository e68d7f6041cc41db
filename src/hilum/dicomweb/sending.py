"""Storing DICOM files on a server, by STOW-RS."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

import pydicom
import requests
from dicomweb_client import DICOMwebClient

from hilum.dicomweb.connection import Connection, RequestError
from hilum.dicomweb.searching import Series, has_instance
from hilum.dicomweb.server import Server
from hilum.errors import HilumError, pluralise
from hilum.imaging.io.dicom.label_files import list_items
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.telemetry import log, log_progress

DUPLICATE = 0x0111
# The failure and warning reasons of part 18's annex I, in hexadecimal.
MEANINGS = {
    "0110": "processing failure",
    "0122": "SOP class not supported",
    "A7..": "out of resources",
    "A9..|B007": "data set does not match SOP class",
    "B000": "coercion of data elements",
    "B006": "elements discarded",
    "C122": "transfer syntax not supported",
    "C...": "cannot understand",
}
FAILURES_IN_A_MESSAGE = 3


@dataclass
class SendResult:
    """What became of the files that were to be sent."""

    url: str
    stored: int = 0
    already_there: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # why, by the file's or scan's name
    warnings: dict[str, str] = field(default_factory=dict)  # of files that were stored all the same

    def fail_scans(self, scans: Iterable[str]) -> None:
        """Count scans that have a result but no DICOM file of it, as the server never sees them."""
        self.failures |= dict.fromkeys(scans, "it has no DICOM results, and the log says why")

    def describe(self) -> str:
        files = pluralise(self.stored, "DICOM file was", "DICOM files were")
        text = f"{files} sent to {self.url}"
        if self.warnings:
            causes = ", ".join(sorted(set(self.warnings.values())))
            text += f", {len(self.warnings)} of them with a warning: {causes}"
        return f"{text}. It had {self.already_there} already." if self.already_there else f"{text}."

    def raise_for_failures(self) -> None:
        if failures := [f"\n  {name}: {cause}" for name, cause in self.failures.items()]:
            count = pluralise(len(failures), "was", "were")
            raise HilumError(
                f"{self.describe()} {count} not stored, and a repeat sends only what is missing:"
                + "".join(failures[:FAILURES_IN_A_MESSAGE]),
                "SendFailed",
            )


class Sender:
    """A sender of one file at a time, so that one that the server rejects holds up no other."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.result = SendResult(connection.server.url)

    def send(self, folder: Path, name: str) -> None:
        """Send a file unless the server has its UID, as some would reject it or keep it twice."""
        with quiet_pydicom():
            tags = pydicom.dcmread(folder / name)
            series = Series(tags.StudyInstanceUID, tags.SeriesInstanceUID)
            try:
                if has_instance(self._connection, series, tags.SOPInstanceUID):
                    self.result.already_there += 1
                else:
                    self._store(name, tags)
            except RequestError as error:
                self.result.failures[name] = str(error)
                log.warning("not stored", file=name, cause=str(error))

    def _store(self, name: str, tags: pydicom.Dataset) -> None:
        report = self._connection.call(lambda client: self._post(client, tags))
        answer = self._connection.last_answer
        if failed := list_items(report, "FailedSOPSequence"):
            if failed[0].get("FailureReason") != DUPLICATE:
                raise RequestError(f"the server rejects it: {_explain(failed[0], 'FailureReason')}")
            self.result.already_there += 1
            return
        stored = list_items(report, "ReferencedSOPSequence")
        # A login page has the status 200 too.
        if not stored and (answer.status_code != HTTPStatus.OK or answer.content):
            raise RequestError(f"the server answers {answer.status_code}, and confirms nothing")
        self.result.stored += 1
        if stored and stored[0].get("WarningReason"):
            self.result.warnings[name] = _explain(stored[0], "WarningReason")
            log.warning("stored with a warning", file=name, cause=self.result.warnings[name])

    def _post(self, client: DICOMwebClient, tags: pydicom.Dataset) -> pydicom.Dataset:
        """Return the server's report, which dicomweb-client drops if nothing was stored."""
        try:
            return client.store_instances([tags])
        except requests.HTTPError:
            answer = self._connection.last_answer
            is_json = answer.headers.get("Content-Type", "").endswith("json")
            if answer.status_code == HTTPStatus.CONFLICT and is_json and answer.content:
                return pydicom.Dataset.from_json(answer.json())
            raise


def send_files(server: Server, folder: Path, names: Sequence[str]) -> SendResult:
    sender = Sender(Connection(server))
    try:
        for done, name in enumerate(names, 1):
            sender.send(folder, name)
            log_progress("sending", done, len(names))
    except HilumError as error:
        error.args = (f"{error} The results are in {folder}, and a repeat sends what is missing.",)
        raise
    return sender.result


def _explain(item: pydicom.Dataset, keyword: str) -> str:
    if not isinstance(number := item.get(keyword), int):
        return "it gives no reason"
    code = f"{number:04X}"
    meaning = next((text for form, text in MEANINGS.items() if re.fullmatch(form, code)), None)
    return f"{meaning or 'a reason of its own'} ({code})"
