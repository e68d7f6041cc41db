"""A real MinIO on loopback, behind a private certificate authority."""

import os
import socket
import ssl
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import trustme


@contextmanager
def minio_server(executable, folder):
    """Yields the environment variables that reach it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
    certificate.private_key_pem.write_to_path(folder / "private.key")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    account = {"MINIO_ROOT_USER": "testkey", "MINIO_ROOT_PASSWORD": "testsecret"}
    command = [executable, "server", folder / "data", "--address", address, "--certs-dir", folder]
    with subprocess.Popen([*command, "--quiet"], env=os.environ | quiet | account) as server:
        try:
            _wait_for(f"https://{address}/minio/health/cluster", folder / "ca.pem")
            yield {
                "HILUM_S3_ENDPOINT": f"https://{address}",
                "HILUM_S3_CA_FILE": str(folder / "ca.pem"),
                "HILUM_S3_ADDRESSING": "path",
                "AWS_ACCESS_KEY_ID": "testkey",
                "AWS_SECRET_ACCESS_KEY": "testsecret",
            }
        finally:
            server.kill()


def _wait_for(url, ca_file):
    for _ in range(300):
        with suppress(OSError):
            return urllib.request.urlopen(url, context=ssl.create_default_context(cafile=ca_file))
        time.sleep(0.1)
    raise TimeoutError(f"{url} did not answer")
