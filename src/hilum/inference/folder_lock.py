"""The lock that lets one command at a time write to an output folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hilum.store.user_files import explain_full_disk
from hilum.telemetry import log

LOCK_FILE = ".hilum-lock"  # it names the work in hand, and is left behind only by a kill


@contextmanager
def lock_folder(folder: Path) -> Iterator[int]:
    """Wait until no other command holds the folder, and yield the lock file's descriptor."""
    path = folder / LOCK_FILE
    while True:
        with explain_full_disk(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.warning("waiting for another command to finish", folder=str(folder))
                fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_open_as(path, lock):  # the last holder deletes the file that it locked
                try:
                    yield lock
                finally:
                    path.unlink(missing_ok=True)
                return
        finally:
            os.close(lock)


def _is_open_as(path: Path, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False
