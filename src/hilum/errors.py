"""Failures that Hilum explains in one plain message, and the exit status of each."""

import errno
import os
import re

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Libraries and servers that write files themselves pass on only the words. The last are NumPy's.
NO_SPACE_WORDS = re.compile(
    "|".join([*map(os.strerror, NO_SPACE), r"requested and \d+ written"]), re.IGNORECASE
)


class HilumError(Exception):
    """The work could not be done. The message says why; it is shown without a traceback."""

    exit_status = 1
    reason = "Error"  # one word for a run's status; this one says that no cause is known

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.reason


class RefusalError(HilumError):
    """Bad input, which a retry cannot fix. The message names the file, the cause and the fix."""

    exit_status = 2
    reason = "Refused"


class NoScansError(RefusalError):
    """A source has no scan that the run could take."""


class StoppedError(HilumError):
    """SIGTERM stopped a step, and its work so far is saved."""

    exit_status = 143  # as if the signal had killed it, which a Job treats the same
    reason = "Stopped"


class StoreUnavailableError(HilumError):
    """A bucket's server does not answer, or cannot serve for now."""

    reason = "StoreUnavailable"


class ServerUnavailableError(HilumError):
    """A DICOMweb server does not answer, or cannot serve for now."""

    reason = "ServerUnavailable"


class DiskFullError(HilumError):
    reason = "DiskFull"


def list_few(items: list[str], limit: int = 3) -> str:
    """Join the first few of `items` for a message."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def pluralise(count: int, one: str, several: str | None = None) -> str:
    """Put a count before the words that agree with it, as in "1 scan" or "2 scans are"."""
    return f"{count} {one if count == 1 else several or f'{one}s'}"
