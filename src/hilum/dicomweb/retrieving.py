"""Fetching one instance, by WADO-RS."""

import io
from functools import partial
from http import HTTPStatus

from dicomweb_client import DICOMwebClient

from hilum.dicomweb.connection import Connection, RequestError
from hilum.dicomweb.searching import Series
from hilum.imaging.io.dicom.label_files import is_cut_short, is_hilums
from hilum.imaging.io.dicom.tags import read_text

AS_STORED = (("application/dicom", "*"),)
UNCOMPRESSED = ("application/dicom",)  # which every server must offer


class OwnResultError(RequestError):
    """The instance is one that Hilum has sent, and so neither a scan nor a label."""


def retrieve_instance(connection: Connection, series: Series, uid: str) -> bytes:
    """Return an instance as a DICOM file, in the transfer syntax that the server keeps it in."""
    try:
        return connection.call(partial(_retrieve, series, uid, AS_STORED))
    except RequestError as error:
        if error.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_ACCEPTABLE):
            raise
    return connection.call(partial(_retrieve, series, uid, UNCOMPRESSED))


def _retrieve(
    series: Series, uid: str, media_types: tuple[str | tuple[str, str], ...], client: DICOMwebClient
) -> bytes:
    tags = client.retrieve_instance(series.study, series.uid, uid, media_types)
    if read_text(tags, "SOPInstanceUID") != uid:
        raise RequestError("the server returns another instance than the one that is asked for")
    if is_cut_short(tags):
        raise RequestError("the server returns an instance that is cut short")
    if is_hilums(tags):
        raise OwnResultError("it is a result of Hilum's")
    file = io.BytesIO()
    tags.save_as(file)
    return file.getvalue()
