"""A real SeaweedFS on loopback."""

import os
import socket
import subprocess
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

from tests.support.cluster import ACCOUNT, eventually

PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@contextmanager
def run_seaweedfs(executable, folder):
    """Yield the variables that reach it."""
    with ExitStack() as probes:
        sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        ports = {name: one.getsockname()[1] for name, one in zip(PORTS, sockets, strict=True)}
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "s3.port.iceberg": 0,
        "volume.max": 100,
        "volume.minFreeSpace": 0,
        "master.telemetry": "false",
        "master.electionTimeout": "1s",
    }
    command = [executable, "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
    endpoint, log = f"http://127.0.0.1:{ports['s3.port']}", folder / "log"

    def answers():
        with suppress(OSError):
            return urllib.request.urlopen(f"{endpoint}/healthz")

    with (
        log.open("w") as output,
        subprocess.Popen(command, env=os.environ | ACCOUNT, stderr=output, stdout=output) as server,
    ):
        try:
            eventually(answers, describe=log.read_text)
            yield ACCOUNT | {"HILUM_S3_ENDPOINT": endpoint, "HILUM_S3_ADDRESSING": "path"}
        finally:
            server.kill()
