"""A real TensorBoard server, asked as its own page asks."""

import json
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlencode

from tests.support.watched_run import until


class Board:
    def __init__(self, address):
        self._address = address

    def ask(self, path, **query):
        with urllib.request.urlopen(f"{self._address}data/{path}?{urlencode(query)}") as answer:
            return json.load(answer)

    def curve(self, run, tag):
        """Its steps and values, once TensorBoard has read that it exists."""
        until(lambda: tag in self.ask("plugin/scalars/tags").get(run, ()), timeout_s=120)
        points = self.ask("plugin/scalars/scalars", run=run, tag=tag)
        return [(step, value) for _, step, value in points]

    def settings(self):
        """The rows of the HParams table, by their names."""
        statuses = [f"STATUS_{name}" for name in ("UNKNOWN", "SUCCESS", "FAILURE", "RUNNING")]
        request = json.dumps({"startIndex": 0, "sliceSize": 99, "allowedStatuses": statuses})
        groups = self.ask("plugin/hparams/session_groups", request=request)["sessionGroups"]
        return {group["name"]: group["hparams"] for group in groups}


@contextmanager
def serve(folder):
    options = ["--host=127.0.0.1", "--port=0", "--reload_interval=1", f"--logdir={folder}"]
    with (
        NamedTemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-m", "tensorboard.main", *options], stderr=log
        ) as server,
    ):

        def address():
            text = Path(log.name).read_text()
            assert server.poll() is None, text
            return re.search(r"at (http://127\.0\.0\.1:\d+/) ", text)

        try:
            yield Board(until(address, timeout_s=120)[1])
        finally:
            server.terminate()
