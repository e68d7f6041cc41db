"""Sharing costly look-ups among the inputs of one command, and no longer: files may change."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

ValueT = TypeVar("ValueT")

_remembered: ContextVar[dict[Hashable, Any] | None] = ContextVar("remembered", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Have `recall` keep its values until the block ends."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def recall(key: Hashable, make: Callable[[], ValueT]) -> ValueT:
    """Call `make`, but within `remembering` only once for each key."""
    if (values := _remembered.get()) is None:
        return make()
    if key not in values:
        values[key] = make()
    value: ValueT = values[key]
    return value
