"""A proxy in front of Orthanc, as hospitals have for HTTPS and tokens. It can also play faults."""

import json
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import requests
import trustme


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    @classmethod
    def of_json(cls, value, status=200, **headers):
        kind = {"Content-Type": "application/dicom+json; charset=utf-8"}
        return cls(status, json.dumps(value).encode(), kind | headers)

    def json(self):
        return json.loads(self.body or "[]")


@dataclass
class Request:
    method: str
    path: str
    query: list  # of KEY=VALUE, as they were sent
    headers: dict
    body: bytes
    upstream: str

    @property
    def is_retrieval(self):
        return self.method == "GET" and "/instances/" in self.path

    @property
    def is_search(self):
        return self.method == "GET" and self.path.endswith(("/studies", "/series", "/instances"))

    def forward(self, without=()):
        """Orthanc's answer, if these query parameters are left out."""
        query = "&".join(pair for pair in self.query if pair.partition("=")[0] not in without)
        headers = {k: v for k, v in self.headers.items() if k in ("Accept", "Content-Type")}
        headers["Accept-Encoding"] = "identity"
        url = self.upstream + self.path
        got = requests.request(self.method, url, params=query, headers=headers, data=self.body)
        kind = {"Content-Type": got.headers.get("Content-Type", "text/plain")}
        return Answer(got.status_code, got.content, kind)


class Gateway:
    """`rule` takes each request, and returns an answer, or None for Orthanc's own."""

    def __init__(self, orthanc, ca_file=None, host="127.0.0.1"):
        self.rule, self.requests, self.ca_file = lambda request: None, [], ca_file
        self._server = ThreadingHTTPServer((host, 0), _Handler)
        self._server.gateway, self._server.upstream = self, orthanc.address
        self._server.handle_error = lambda *_: None  # a client that hangs up
        if ca_file:
            authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.cert_pem.write_to_path(ca_file)
            authority.issue_cert(host).configure_cert(tls)
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"{'https' if ca_file else 'http'}://{host}:{self._server.server_port}"
        self.url = f"{self.address}/dicom-web"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    """It ends each answer by hanging up, so that only the content shows whether it is whole."""

    def do_GET(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        parts = url.path, url.query.split("&"), dict(self.headers), self.rfile.read(size)
        request = Request(self.command, *parts, self.server.upstream)
        self.server.gateway.requests.append(request)
        answer = self.server.gateway.rule(request) or request.forward()
        self.send_response(answer.status)
        for header in answer.headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer.body)

    do_POST = do_GET

    def log_message(self, *_):
        pass
