"""Requests to a server: with its credentials, through outages, and with plain errors.

A query may hold a patient's name, and a server may repeat it. So no message quotes a request's URL,
a library's error or the server's own words.
"""

import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from http.client import responses
from typing import Any, TypeVar

import requests
from dicomweb_client import DICOMwebClient
from requests.auth import HTTPBasicAuth
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from hilum.dicomweb.server import Server
from hilum.errors import HilumError, RefusalError, ServerUnavailableError
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.telemetry import log

ResultT = TypeVar("ResultT")

TIMEOUTS_S = (10, 120)  # to connect, and between two pieces of an answer
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 15
MOST_FAULTS = 3  # that may lie with one instance, and so must not use up the patience
BUSY = (408, 429, 502, 503, 504)
WHOLE_BODY_BYTES = 1 << 40  # dicomweb-client sends a larger body in chunks, which some refuse


class RequestError(HilumError):
    """One request has failed, and others may still succeed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Connection:
    def __init__(self, server: Server, *, waits_from_start: bool = False) -> None:
        """Unless it `waits_from_start`, a server that has never answered fails at once."""
        self.server, self._waits_from_start = server, waits_from_start
        self._session = _Session(server)
        self._client = DICOMwebClient(
            server.url, self._session, chunk_size=WHOLE_BODY_BYTES, permissive_uid=True
        )
        self._client.set_http_retry_params(retry=False)

    @property
    def last_answer(self) -> requests.Response:
        """This thread's, for what dicomweb-client does not pass on."""
        answer: requests.Response = self._session.thread.answer
        return answer

    @property
    def has_more_results(self) -> bool:
        """Whether the server has warned that the last answer is only a part of the matches."""
        return "additional results" in self._session.thread.warning.lower()

    def call(self, request: Callable[[DICOMwebClient], ResultT]) -> ResultT:
        """Make a request, again and again while the server is down or busy."""
        began, pause_s, faults = time.monotonic(), FIRST_PAUSE_S, 0
        while True:
            try:
                with quiet_pydicom():
                    return request(self._client)
            except (HilumError, MemoryError):
                raise
            except requests.HTTPError:
                status = self.last_answer.status_code
                cause = f"answers {status} {responses.get(status, '')}".strip()
                if status == HTTPStatus.UNAUTHORIZED:
                    self._refuse_credentials(cause)
                elif status not in BUSY:
                    faults += 1
                    if status != HTTPStatus.INTERNAL_SERVER_ERROR or faults >= MOST_FAULTS:
                        raise RequestError(f"the server {cause}", status) from None
                pause_s = max(pause_s, _read_retry_after_s(self.last_answer))
            except (requests.ConnectionError, requests.Timeout) as error:
                self._refuse_failed_tls(error)
                cause = "does not answer"
            except requests.exceptions.ChunkedEncodingError:
                cause, faults = "breaks off its answer", faults + 1
                if faults >= MOST_FAULTS:
                    raise RequestError(f"the server {cause}") from None
            except Exception:  # the parsers meet other content with errors of many kinds
                raise RequestError("the server's answer is not what DICOMweb asks for") from None
            self._wait(cause, time.monotonic() - began, pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)

    def _wait(self, cause: str, waited_s: float, pause_s: float) -> None:
        url, patience_s = self.server.url, self.server.patience_s
        if not (self._waits_from_start or self._session.has_answered):
            raise ServerUnavailableError(f"{url} {cause}. Check the address, and that it is up.")
        if waited_s >= patience_s:
            raise ServerUnavailableError(
                f"{url} still {cause} after {patience_s:g} s. Try again when it is back."
            )
        log.warning("waiting for the server", url=url, cause=cause, waited_s=round(waited_s))
        time.sleep(min(pause_s, patience_s - waited_s))

    def _refuse_credentials(self, cause: str) -> None:
        """Refuse them, unless they are a token that has worked, and whose file may be renewed."""
        prefix = self.server.prefix
        if not (self.server.token_file and self._session.has_accepted):
            raise RefusalError(
                f"{self.server.url} {cause}. Check the credentials: {prefix}TOKEN or _TOKEN_FILE, "
                f"or {prefix}USER and _PASSWORD. On a cluster they come from the server's Secret."
            ) from None

    def _refuse_failed_tls(self, error: BaseException | None) -> None:
        while error and not isinstance(error, ssl.SSLError):
            error = error.__cause__ or error.__context__
        if isinstance(error, ssl.SSLCertVerificationError):
            raise RefusalError(
                f"The certificate of {self.server.url} is not trusted: {error.verify_message}. "
                f"For a private certificate authority, set {self.server.prefix}CA_FILE, or on a "
                "cluster the server's caConfigMap."
            ) from None
        if isinstance(error, ssl.SSLError) and "NO_CERTIFICATE_OR_CRL_FOUND" in str(error):
            raise RefusalError(f"{self.server.ca_file} holds no certificate in PEM.") from None


class _Session(requests.Session):
    """What dicomweb-client makes its requests through. It mends that library's oversights."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server, self._token = server, server.read_token()
        self.has_answered = self.has_accepted = False
        self.thread = threading.local()

    def request(self, method: str, url: Any, **options: Any) -> requests.Response:  # type: ignore[override]
        server, is_upload = self._server, method.upper() == "POST"
        options["headers"] = {"Accept": "application/dicom+json"} | options["headers"]
        options["headers"].pop("Host", None)  # it lacks the port, and would outlive a redirect
        # requests drops the credentials on a redirect to another host. A file must not go there.
        options |= {"allow_redirects": not is_upload, "timeout": TIMEOUTS_S}
        if server.ca_file:  # here, or REQUESTS_CA_BUNDLE would take its place
            options["verify"] = str(server.ca_file)
        with suppress(RefusalError):  # its file is being rewritten this moment
            self._token = server.read_token()
        if self._token:
            options["auth"] = self._add_token
        elif server.user and server.password:
            password = server.password.get_secret_value()
            options["auth"] = HTTPBasicAuth(server.user.encode(), password.encode())

        path, mark, query = url.partition("?")  # the standard writes these three otherwise
        url = path + mark + query.replace("%2A", "*").replace("%2C", ",").replace("+", "%20")
        answer = self.thread.answer = super().request(method, url, **options)
        self.has_answered = True
        self.has_accepted |= answer.status_code != HTTPStatus.UNAUTHORIZED
        self.thread.warning = answer.headers.pop("Warning", "")  # which the library would log
        if answer.is_redirect:
            raise requests.HTTPError
        media_type = Message()
        media_type["Content-Type"] = answer.headers.get("Content-Type", "")
        if is_upload:  # the library would take a type with a charset for an unknown one
            answer.headers["Content-Type"] = media_type.get_content_type()
        elif answer.ok and (boundary := media_type.get_boundary()):
            _require_end(answer.content, boundary)
        return answer

    def _add_token(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _require_end(content: bytes, boundary: str) -> None:
    """Refuse a multipart body that is cut short, of which the library would keep what is left."""
    if f"--{boundary}--".encode() not in content[-4096:]:
        raise requests.exceptions.ChunkedEncodingError


def _read_retry_after_s(answer: requests.Response) -> float:
    with suppress(InvalidHeader):
        return Retry().parse_retry_after(answer.headers.get("Retry-After", "0"))
    return 0
