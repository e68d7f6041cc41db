"""Credentials, certificates, redirects and outages."""

import base64
import itertools
import threading
import time

import pytest

from hilum.dicomweb.server import Server
from hilum.errors import RefusalError, ServerUnavailableError
from hilum.telemetry import log_to
from tests.pacs.helpers import fetch, found
from tests.support.gateway import Answer, Gateway
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.studies import NAME


def authorizations(gateway):
    return {request.headers.get("Authorization") for request in gateway.requests}


def test_a_private_ca_is_trusted_only_when_it_is_given(orthanc, add_study, tmp_path, monkeypatch):
    series = add_study()
    with Gateway(orthanc, tmp_path / "ca.pem") as gateway, Gateway(orthanc, tmp_path / "other.pem"):
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other.pem"))
        with pytest.raises(RefusalError, match=r"not trusted.*HILUM_DICOMWEB_CA_FILE"):
            found(gateway.url, 0)
        monkeypatch.setenv("HILUM_DICOMWEB_CA_FILE", str(gateway.ca_file))
        assert found(gateway.url, 0) == {series}
        gateway.ca_file.write_text("no certificate")
        with pytest.raises(RefusalError, match="holds no certificate"):
            found(gateway.url, 0)


@pytest.mark.slow
def test_orthanc_takes_a_password(tmp_path, monkeypatch):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"hilum": "sesame"}}
    with Orthanc(program("Orthanc"), tmp_path, **users) as orthanc:
        monkeypatch.setenv("HILUM_DICOMWEB_USER", "hilum")
        monkeypatch.setenv("HILUM_DICOMWEB_PASSWORD", "mistyped")
        with pytest.raises(RefusalError, match="401 Unauthorized") as refusal:
            found(orthanc.url, 0)
        assert "mistyped" not in str(refusal.value)
        monkeypatch.setenv("HILUM_DICOMWEB_PASSWORD", "sesame")
        assert found(orthanc.url, 0) == set()


def test_a_token_is_read_again_when_it_rotates(gateway, add_study, tmp_path, monkeypatch, events):
    add_study()
    (file := tmp_path / "token").write_text("\ufefffirst-secret\r\n")
    monkeypatch.setenv("HILUM_DICOMWEB_TOKEN_FILE", str(file))

    rejections = itertools.count()

    def expire_and_renew_slowly(request):
        if request.is_retrieval and "first" in request.headers["Authorization"]:
            if (count := next(rejections)) in (0, 8):
                file.write_text("second-secret" if count else "")
            return Answer(401)
        return None

    gateway.rule = expire_and_renew_slowly
    assert fetch(gateway.url, tmp_path / "in").copied == 8
    assert authorizations(gateway) == {"Bearer first-secret", "Bearer second-secret"}
    assert "secret" not in str(events)

    gateway.rule = lambda request: Answer(401)
    with pytest.raises(RefusalError, match="Check the credentials"):
        found(gateway.url, 0)


def test_a_named_server_gets_only_its_own_credentials(gateway, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_TOKEN", "for-urls")
    monkeypatch.setenv("HILUM_DICOMWEB_OPEN_URL", gateway.url)
    monkeypatch.setenv("HILUM_DICOMWEB_MAIN_PACS_URL", f"{gateway.url}/")
    monkeypatch.setenv("HILUM_DICOMWEB_MAIN_PACS_USER", "jörg")
    monkeypatch.setenv("HILUM_DICOMWEB_MAIN_PACS_PASSWORD", "€uro")
    basic = f"Basic {base64.b64encode('jörg:€uro'.encode()).decode()}"
    expected = {
        "dicomweb://open": None,
        "dicomweb://main-pacs": basic,
        gateway.url: "Bearer for-urls",
    }
    for address, authorization in expected.items():
        gateway.requests.clear()
        found(address, 0)
        assert authorizations(gateway) == {authorization}


def test_a_redirect_elsewhere_carries_no_token(orthanc, gateway, add_study, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_TOKEN", "secret")
    add_study()
    with Gateway(orthanc) as archive:
        gateway.rule = lambda r: (
            Answer(307, headers={"Location": archive.address + r.path}) if r.is_retrieval else None
        )
        assert fetch(gateway.url, tmp_path / "in").copied == 8
    assert (authorizations(gateway), authorizations(archive)) == ({"Bearer secret"}, {None})
    assert {r.headers["Host"] for r in archive.requests} == {archive.address.split("/")[2]}


def test_a_server_that_restarts_is_waited_for(orthanc, add_study, tmp_path):
    add_study()
    restart = threading.Timer(0.3, orthanc.start)

    def kill_after_the_search(level, event):
        if event.get("activity") == "searching studies":
            orthanc.kill()
            restart.start()

    with log_to(kill_after_the_search):
        assert fetch(orthanc.url, tmp_path / "in").copied == 8
    restart.join()


def test_a_busy_server_gets_the_pause_that_it_asks_for(gateway):
    times = []

    def be_busy_once(request):
        times.append(time.monotonic())
        return Answer(429, headers={"Retry-After": "1"}) if len(times) == 1 else None

    gateway.rule = be_busy_once
    assert found(gateway.url, 0) == set()
    assert times[1] - times[0] >= 1


def test_patience_ends_and_nothing_quotes_the_query(gateway, monkeypatch, events, caplog):
    monkeypatch.setenv("HILUM_DICOMWEB_PATIENCE_S", "0.3")
    words = {"Retry-After": "86400", "Warning": f"299 pacs: {NAME}"}
    gateway.rule = lambda r: (
        Answer(503, NAME.encode(), words)
        if gateway.requests[1:]
        else Answer(200, b'[{"0020000D": {"Value": ["1.2"]}}]', words)
    )
    with pytest.raises(ServerUnavailableError, match="still answers 503") as error:
        found(gateway.url, PatientName=NAME)
    assert "Quillfeather" not in f"{error.value} {events} {caplog.text}"


def test_a_wrong_address_fails_at_once(orthanc):
    with Gateway(orthanc) as closed:
        pass
    with pytest.raises(ServerUnavailableError, match="Check the address"):
        found(closed.url, 0)


@pytest.mark.parametrize(
    ("address", "variables", "message"),
    [
        ("https://user:secret@127.0.0.1/dicom-web", {}, "neither credentials nor a query"),
        ("https://127.0.0.1/dicom-web?token=secret", {}, "neither credentials nor a query"),
        ("dicomweb://user:secret@pacs", {}, "name alone"),
        ("127.0.0.1:8042/dicom-web", {}, "https://HOST/PATH"),
        ("https://127.0.0.1:port/", {}, "https://HOST/PATH"),
        ("https://127.0.0.1", {"TOKEN": "secret\nsecret"}, "on one line"),
        ("https://127.0.0.1", {"TOKEN_FILE": "secret"}, "TOKEN_FILE: Path does not point"),
        ("https://127.0.0.1", {"TOKEN": "secret", "USER": "me"}, "only one of"),
        ("https://127.0.0.1", {"PASSWORD": "secret"}, "Set both"),
        ("http://127.0.0.1", {"CA_FILE": __file__}, "must start with https"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(monkeypatch, address, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(f"HILUM_DICOMWEB_{name}", value)
    with pytest.raises(RefusalError, match=message) as refusal:
        Server.at(address)
    assert "secret" not in str(refusal.value)
