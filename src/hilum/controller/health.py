"""The controller's port: /metrics, and a probe that is healthy while passes keep completing."""

import socket
import threading
import time
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from hilum.controller.metrics import ControllerMetrics
from hilum.settings import find_any_address

# Longer than a pass in which every call to a dead store times out.
STUCK_AFTER_S = 300


class Health:
    def __init__(self, port: int, host: str = "") -> None:
        self.metrics = ControllerMetrics()
        self.beat()
        health = self

        class Handler(MetricsHandler):
            registry = health.metrics.registry

            def do_GET(self) -> None:
                if self.path != "/healthz":
                    super().do_GET()
                    return
                alive = time.monotonic() - health.beaten_at < STUCK_AFTER_S
                self.send_response_only(HTTPStatus.OK if alive else HTTPStatus.SERVICE_UNAVAILABLE)
                self.end_headers()

        host = host or find_any_address()

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        self.server = Server((host, port), Handler)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def beat(self) -> None:
        self.beaten_at = time.monotonic()
        self.metrics.last_pass.set_to_current_time()
