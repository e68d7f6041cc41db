"""A real MinIO on loopback, behind a private certificate authority."""

import os
import socket
import ssl
import subprocess
import time
import urllib.request
import uuid
from contextlib import suppress

import boto3
import trustme


class Minio:
    """It can be killed, and started again with the same address and data."""

    def __init__(self, executable, folder, data=None):
        self._ca_file = folder / "ca.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._ca_file)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
        certificate.private_key_pem.write_to_path(folder / "private.key")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"

        options = ["--address", address, "--certs-dir", folder, "--quiet"]
        self._command = [executable, "server", data or folder / "data", *options]
        self.variables = {
            "HILUM_S3_ENDPOINT": f"https://{address}",
            "HILUM_S3_CA_FILE": str(self._ca_file),
            "HILUM_S3_ADDRESSING": "path",
            "AWS_ACCESS_KEY_ID": "testkey",
            "AWS_SECRET_ACCESS_KEY": "testsecret",
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
        account = {"MINIO_ROOT_USER": "testkey", "MINIO_ROOT_PASSWORD": "testsecret"}
        self._process = subprocess.Popen(self._command, env=os.environ | quiet | account)
        try:
            _wait_for(f"{self.variables['HILUM_S3_ENDPOINT']}/minio/health/cluster", self._ca_file)
        except TimeoutError:
            self.kill()
            raise

    def kill(self):
        self._process.kill()
        self._process.wait()

    def new_bucket(self, monkeypatch):
        return new_bucket(self.variables, monkeypatch)


def connect():
    """A client of the server that the environment names."""
    endpoint, ca_file = os.environ["HILUM_S3_ENDPOINT"], os.environ.get("HILUM_S3_CA_FILE")
    return boto3.Session().client("s3", endpoint_url=endpoint, verify=ca_file or None)


def new_bucket(variables, monkeypatch, **options):
    """Its URI, with the environment set to reach it."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    name = f"test-{uuid.uuid4().hex}"
    connect().create_bucket(Bucket=name, **options)
    return f"s3://{name}"


def _wait_for(url, ca_file):
    for _ in range(300):
        with suppress(OSError):
            return urllib.request.urlopen(url, context=ssl.create_default_context(cafile=ca_file))
        time.sleep(0.1)
    raise TimeoutError(f"{url} did not answer")
