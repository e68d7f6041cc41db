"""Reading the next scan in a thread, while the model works on the one before it."""

import resource
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Generic, TypeVar

import psutil

from hilum.settings import read_memory_limit_bytes

OpenedT = TypeVar("OpenedT")


class ReadAhead(Generic[OpenedT]):
    """An opener of scans, by their number, that holds two at most."""

    def __init__(
        self,
        open_scan: Callable[[int], AbstractContextManager[OpenedT]],
        note_reading: Callable[[int], AbstractContextManager[None]],
    ) -> None:
        self.is_on = True
        self._open_scan, self._note_reading = open_scan, note_reading
        self._pool = ThreadPoolExecutor(1)
        self._early: dict[int, Future[tuple[ExitStack, OpenedT]]] = {}

    @contextmanager
    def open(self, number: int, following: int | None) -> Iterator[OpenedT]:
        """Yield a scan, and meanwhile open the `following` one, which must be asked for next."""
        if number in self._early:
            self._early[number].exception()  # an interrupted wait leaves it for `stop` to close
            stack, opened = self._early.pop(number).result()
        else:
            stack, opened = self._enter(number)
        with stack:
            if following is not None and self.is_on and has_memory_to_spare():
                self._early[following] = self._pool.submit(self._enter_early, following)
            yield opened

    def stop(self) -> None:
        """Read ahead no more, and let go of any scan that was opened early."""
        self.is_on = False
        self._pool.shutdown()
        while self._early:
            if not (future := self._early.popitem()[1]).exception():
                future.result()[0].close()

    def _enter(self, number: int) -> tuple[ExitStack, OpenedT]:
        stack = ExitStack()
        return stack, stack.enter_context(self._open_scan(number))

    def _enter_early(self, number: int) -> tuple[ExitStack, OpenedT]:
        with self._note_reading(number):
            return self._enter(number)


def has_memory_to_spare() -> bool:
    """Tell whether the process could grow to three times the most memory that it has used."""
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    free_bytes: int = psutil.virtual_memory().available
    return min(free_bytes + peak_bytes, read_memory_limit_bytes()) >= 3 * peak_bytes
