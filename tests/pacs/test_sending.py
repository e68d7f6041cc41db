"""Storing files, and each way in which a server can store only some."""

import pydicom
import pytest

from hilum.dicomweb.sending import send_files
from hilum.dicomweb.server import Server
from hilum.errors import HilumError
from tests.support.exports import body
from tests.support.gateway import Answer, Gateway
from tests.support.studies import write_study

FAILED, STORED, FAILURE, WARNING = "00081198", "00081199", "00081197", "00081196"
XML = b"""<NativeDicomModel><DicomAttribute tag="00081198" vr="SQ" keyword="FailedSOPSequence">
<Item number="1"><DicomAttribute tag="00081197" vr="US" keyword="FailureReason">
<Value number="1">290</Value></DicomAttribute></Item></DicomAttribute></NativeDicomModel>"""


def report(status, sequence, reason, code):
    item = {reason: {"vr": "US", "Value": [code]}}
    return Answer.of_json({sequence: {"vr": "SQ", "Value": [item]}}, status)


@pytest.fixture
def folder(tmp_path):
    write_study(tmp_path / "out", body(slices=3))
    return tmp_path / "out"


def send(url, folder):
    return send_files(Server.at(url), folder, sorted(file.name for file in folder.iterdir()))


def uploads(gateway):
    return sum(request.method == "POST" for request in gateway.requests)


def answer_first_upload(gateway, answer):
    gateway.rule = lambda r: answer if r.method == "POST" and uploads(gateway) == 1 else None


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (report(409, FAILED, FAILURE, 0x0122), "SOP class not supported (0122)"),
        (report(202, FAILED, FAILURE, 0xA700), "out of resources (A700)"),
        (report(200, FAILED, FAILURE, 0xC122), "transfer syntax not supported (C122)"),
        (Answer(202, XML, {"Content-Type": "application/dicom+xml"}), "(0122)"),
        (Answer(202), "confirms nothing"),
        (Answer(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}), "confirms nothing"),
        (Answer(409), "409 Conflict"),
        (Answer(415), "415"),
    ],
)
def test_a_repeat_sends_only_what_failed(orthanc, gateway, folder, answer, cause):
    answer_first_upload(gateway, answer)
    first = send(gateway.url, folder)
    assert (first.stored, list(first.failures)) == (2, ["000.dcm"])
    with pytest.raises(HilumError, match="1 was not stored") as error:
        first.raise_for_failures()
    assert cause in str(error.value)

    second = send(gateway.url, folder)
    assert (second.stored, second.already_there, second.failures) == (1, 2, {})
    assert uploads(gateway) == 4
    stored = sorted(orthanc.list_instances(), key=lambda tags: tags.ImagePositionPatient[2])
    assert stored == [pydicom.dcmread(file) for file in sorted(folder.iterdir())]


def test_a_warning_is_passed_on(gateway, folder):
    answer_first_upload(gateway, report(202, STORED, WARNING, 0xB000))
    result = send(gateway.url, folder)
    assert (result.stored, result.failures) == (3, {})
    assert "1 of them with a warning: coercion of data elements (B000)" in result.describe()


def test_a_server_that_cannot_be_searched_is_sent_everything(orthanc, gateway, folder):
    gateway.rule = lambda request: Answer(403) if request.is_search else None
    assert send(gateway.url, folder).stored == send(gateway.url, folder).stored == 3
    assert len(orthanc.list_instances()) == 3
    gateway.rule = lambda r: Answer(405) if r.is_search else report(409, FAILED, FAILURE, 0x0111)
    assert send(gateway.url, folder).already_there == 3


def test_a_search_that_ignores_the_uid_does_not_hide_a_file(gateway, folder):
    gateway.rule = lambda request: request.forward(without=["SOPInstanceUID"])
    assert send(gateway.url, folder).stored == 3


def test_an_upload_is_repeated_when_the_server_was_busy(orthanc, gateway, folder):
    answer_first_upload(gateway, Answer(503))
    assert send(gateway.url, folder).stored == len(orthanc.list_instances()) == 3


def test_no_file_follows_a_redirect(orthanc, gateway, folder):
    with Gateway(orthanc) as other:
        answer_first_upload(gateway, Answer(307, headers={"Location": f"{other.url}/studies"}))
        assert "307" in send(gateway.url, folder).failures["000.dcm"]
    assert other.requests == []
