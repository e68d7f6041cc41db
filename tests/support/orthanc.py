"""A real Orthanc, the open-source PACS, with its DICOMweb plug-in."""

import io
import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pydicom
import requests


class Orthanc:
    """It can be killed, and started again with the same address and data.

    Tests fill and inspect it through Orthanc's own REST API, which Hilum does not use.
    It cannot be told which address to listen on, but refuses every client that is not local.
    """

    def __init__(self, executable, folder, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"http://127.0.0.1:{port}"
        self.url = f"{self.address}/dicom-web"
        self._folder = folder

        usr = Path(executable).resolve().parents[1]
        configuration = {
            "StorageDirectory": str(folder / "data"),
            "IndexDirectory": str(folder / "data"),
            "SyncStorageArea": False,
            "HttpPort": port,
            "RemoteAccessAllowed": False,
            "DicomServerEnabled": False,
            "Plugins": [str(usr / "share/orthanc/plugins/libOrthancDicomWeb.so")],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
        }
        (folder / "orthanc.json").write_text(json.dumps(configuration | settings))
        self._command = [executable, folder / "orthanc.json"]
        self._variables = {
            "LC_ALL": "C.UTF-8",
            "LD_LIBRARY_PATH": ":".join(map(str, [usr / "lib", *usr.glob("lib/*-linux-gnu")])),
            "DCMDICTPATH": ":".join(map(str, usr.glob("share/libdcmtk*/dicom.dic"))),
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self._folder / "orthanc.log"
        with log.open("a") as file:
            variables = os.environ | self._variables
            self._process = subprocess.Popen(self._command, env=variables, stderr=file)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                requests.get(f"{self.address}/system", timeout=60)
                return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"Orthanc did not start:\n{log.read_text()}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def call(self, method, path, **arguments):
        answer = requests.request(method, f"{self.address}/{path}", timeout=60, **arguments)
        answer.raise_for_status()
        return answer

    def add(self, *paths):
        """Store DICOM files, and those that end in .dcm below folders."""
        for path in paths:
            for file in sorted(path.rglob("*.dcm")) if path.is_dir() else [path]:
                self.call("POST", "instances", data=file.read_bytes())

    def list_instances(self, **tags):
        """Return the stored datasets that have these tags, as in Modality="SR"."""
        found = self.call("POST", "tools/find", json={"Level": "Instance", "Query": tags}).json()
        files = (self.call("GET", f"instances/{name}/file").content for name in found)
        return [pydicom.dcmread(io.BytesIO(file)) for file in files]

    def empty(self):
        for patient in self.call("GET", "patients").json():
            self.call("DELETE", f"patients/{patient}")
