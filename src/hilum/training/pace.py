"""How fast training goes, how much of its time it waits for data, and how long it has to go."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

REPORT_EVERY_S = 2
MEMORY_S = 300  # a lap this old has 1/e of its weight in the forecast


class ThroughputMeter:
    def __init__(self) -> None:
        self._since, self._waited_s = time.monotonic(), 0.0

    def timing(self, batches: Iterable[Item]) -> Iterator[Item]:
        """Yield the batches, and add up the time spent waiting for them."""
        asked = time.monotonic()
        for batch in batches:
            self._waited_s += time.monotonic() - asked
            yield batch
            asked = time.monotonic()

    def lap(self, samples: int) -> dict[str, float]:
        """Return the throughput since the last lap, in which `samples` were trained on."""
        now = time.monotonic()
        elapsed_s, waited_s = now - self._since, self._waited_s
        self._since, self._waited_s = now, 0.0
        return {"samples_per_s": samples / elapsed_s, "data_wait_share": waited_s / elapsed_s}


class Forecast:
    """Estimates the time left from the pace of recent steps and the latest validation."""

    def __init__(self, at_step: int) -> None:
        self._since, self._at_step, self._laps = time.monotonic(), at_step, 0
        self._seconds = self._steps = self._validation_s = 0.0

    @property
    def is_due(self) -> bool:
        """Whether it is time for another lap. Each of the first two steps is one."""
        return self._laps < 2 or time.monotonic() - self._since >= REPORT_EVERY_S

    @property
    def step_s(self) -> float:
        return self._seconds / self._steps

    def lap(self, at_step: int) -> None:
        """Count the steps since the last lap. The first lap, a warm-up, counts only while alone."""
        seconds = self._restart_clock()
        weight = math.exp(-seconds / MEMORY_S) if self._laps > 1 else 0
        self._seconds = weight * self._seconds + seconds
        self._steps = weight * self._steps + at_step - self._at_step
        self._at_step, self._laps = at_step, self._laps + 1

    def end_validation(self) -> None:
        self._validation_s = self._restart_clock()

    def estimate_seconds(self, steps: int, validations: int) -> float:
        return steps * self.step_s + validations * self._validation_s

    def _restart_clock(self) -> float:
        since, self._since = self._since, time.monotonic()
        return self._since - since
