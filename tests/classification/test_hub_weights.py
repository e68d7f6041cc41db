import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from hilum.errors import HilumError
from hilum.tasks.classification.nn.backbones import download_hub_weights


class RefusingProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(403)


def test_a_proxys_refusal_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with HTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        huggingface_hub.close_session()  # it reads the proxy's address once
        try:
            with pytest.raises(HilumError, match="ProxyError") as raised:
                download_hub_weights("resnet18")
        finally:
            huggingface_hub.close_session()
            proxy.shutdown()
    assert raised.value.reason == "WeightsUnavailable"
