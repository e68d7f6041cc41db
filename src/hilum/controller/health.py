"""The liveness probe: healthy for as long as passes keep completing."""

import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Longer than a pass in which every call to a dead store times out.
STUCK_AFTER_S = 300


class Health:
    def __init__(self, port: int, host: str = "") -> None:
        self.beat()
        health = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                alive = time.monotonic() - health.beaten_at < STUCK_AFTER_S
                self.send_response_only(HTTPStatus.OK if alive else HTTPStatus.SERVICE_UNAVAILABLE)
                self.end_headers()

        self.server = ThreadingHTTPServer((host, port), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def beat(self) -> None:
        self.beaten_at = time.monotonic()
