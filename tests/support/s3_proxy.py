"""A proxy in front of the tests' S3 server, which counts requests and imitates other servers."""

import os
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

NOT_FORWARDED = {"host", "authorization", "expect", "x-amz-date", "x-amz-content-sha256"}


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # with names in lower case
    response_bytes: int = 0


class Proxy(ThreadingHTTPServer):
    """`interfere` may change a request's headers, or return a status and an error code."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.interfere = [], lambda request: None
        self._endpoint = os.environ["HILUM_S3_ENDPOINT"]
        self._pool = urllib3.PoolManager(maxsize=32, ca_certs=os.environ.get("HILUM_S3_CA_FILE"))
        keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
        self._signer = S3SigV4Auth(keys, "s3", "us-east-1")

    def answer(self, request, body):
        self.requests.append(request)
        if refusal := self.interfere(request):
            error = f"<Error><Code>{refusal[1]}</Code><Message>No.</Message></Error>".encode()
            return refusal[0], {}, error
        headers = {k: v for k, v in request.headers.items() if k not in NOT_FORWARDED}
        signed = AWSRequest(request.method, self._endpoint + request.path, headers, body)
        self._signer.add_auth(signed)
        response = self._pool.request(
            request.method, signed.url, body=body, headers=dict(signed.headers), retries=False
        )
        return response.status, response.headers, response.data


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()})
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.answer(request, body)
        self.send_response_only(status)
        headers = {"content-length": len(content)} | {k.lower(): v for k, v in headers.items()}
        for name in headers.keys() - {"transfer-encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        if self.command != "HEAD":
            request.response_bytes = len(content)
            with suppress(ConnectionError):  # a client may leave a large object
                self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815


@contextmanager
def proxied(monkeypatch):
    """Put a proxy before the server that the environment names."""
    with Proxy() as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HILUM_S3_ENDPOINT", f"http://127.0.0.1:{proxy.server_port}")
        try:
            yield proxy
        finally:
            proxy.shutdown()
