"""A command in a real pseudo-terminal, whose screen an emulator keeps."""

import os
import pty
import re
import subprocess
import termios
import threading
from contextlib import suppress

import pyte

from tests.support.commands import command_line
from tests.support.watched_run import until

COLUMNS, LINES = 100, 50


class Terminal:
    def __init__(self, *arguments):
        self._screen, self._lock = pyte.Screen(COLUMNS, LINES), threading.Lock()
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (LINES, COLUMNS))
        size = {"COLUMNS": str(COLUMNS), "LINES": str(LINES)}
        self.process = subprocess.Popen(
            command_line(*arguments),
            env=os.environ | size | {"TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, args=[ours], daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    @property
    def text(self):
        with self._lock:
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def wait_for(self, pattern):
        """The first match on the screen, which must come before the command ends."""

        def look():
            has_ended = not self._reader.is_alive()
            found = re.search(pattern, self.text)
            assert found or not has_ended, self.text
            return found

        return until(look)

    def wait_for_exit(self):
        until(lambda: not self._reader.is_alive())
        return self.process.wait()

    def _read(self, descriptor):
        stream = pyte.ByteStream(self._screen)
        with os.fdopen(descriptor, "rb", buffering=0) as output, suppress(OSError):  # at its end
            while written := output.read(65536):
                with self._lock:
                    stream.feed(written)
