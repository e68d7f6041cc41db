"""Failures that Hilum explains in one plain message, and the exit status of each."""


class HilumError(Exception):
    """The work could not be done. The message says why; it is shown without a traceback."""

    exit_status = 1


class RefusalError(HilumError):
    """The input is at fault, so trying again cannot help. Name the file, cause and cure."""

    exit_status = 2


class StoppedError(HilumError):
    """A signal asked for a stop, and the work so far is saved."""


def some(items: list[str], limit: int = 3) -> str:
    """The first few of `items`, for a message."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest
