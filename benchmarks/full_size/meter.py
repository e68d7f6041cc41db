"""Running a process, and counting its time, its memory and its requests to a slow bucket."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from benchmarks.full_size.shards import run_shards
from hilum.runs.local import LocalRunner
from tests.support.minio import Minio
from tests.support.programs import program
from tests.support.s3_proxy import proxied

LATENCY_S = 0.02
# A process starts with its parent's peak memory, so a small one stands between.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss * 1024 / 1e9}")
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    cpu_s: float = 0
    wall_s: float = 0
    requests: int = 0
    peak_gb: float = 0  # of the largest process

    def __add__(self, other):
        sums = (mine + theirs for mine, theirs in zip(self[:3], other[:3], strict=True))
        return Cost(*sums, max(self.peak_gb, other.peak_gb))


class Meter:
    def __init__(self, bucket, proxy):
        self.bucket, self._proxy = bucket, proxy

    def python(self, *arguments, **variables):
        environment = os.environ | variables
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile Hilum anew
        command, began = [sys.executable, *map(str, arguments)], time.monotonic()
        earlier = len(self._proxy.requests)
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, *command],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(command[:8])} failed:\n{done.stderr[-2000:]}")
        cpu_s, peak_gb = map(float, done.stdout.splitlines()[-1].split())
        return Cost(cpu_s, time.monotonic() - began, len(self._proxy.requests) - earlier, peak_gb)

    def hilum(self, *arguments, **variables):
        return self.python("-m", "hilum", *arguments, **variables)

    def call(self, function, *arguments):
        code = f"from {function.__module__} import {function.__name__} as f; f(*{arguments!r})"
        return self.python("-c", code)

    def run_steps(self, run, store, until=None):
        """Return each step's cost by its name, and the URI of the first step of kind `until`."""
        runner = _StepByStep(run, store, self, until)
        try:
            runner.run()
        except _ReachedError as reached:
            return runner.costs, str(reached)
        return runner.costs, None


class _ReachedError(Exception):
    pass


class _StepByStep(LocalRunner):
    def __init__(self, run, store, meter, until):
        super().__init__(run, store)
        self.costs, self._meter, self._until = {}, meter, until

    def _watch(self, step, status):
        self._folder.save_step(step)
        uri = self._folder.step_uri(step)
        if step.kind == self._until:
            raise _ReachedError(uri)
        self.costs[step.name] = self._meter.call(run_shards, uri, step.shards)


@contextmanager
def open_meter(scratch):
    """Start MinIO behind a proxy that delays and counts each request."""
    (scratch / "minio").mkdir()
    with Minio(program("minio"), scratch / "minio") as minio, pytest.MonkeyPatch.context() as patch:
        bucket = minio.new_bucket(patch)
        with proxied(patch) as proxy:
            proxy.interfere = lambda _: time.sleep(LATENCY_S)
            yield Meter(bucket, proxy)


def print_head(*columns):
    print("|", " | ".join([*columns, "CPU s", "Wall s", "Requests", "Peak GB"]), "|")
    print("|---" * (len(columns) + 4) + "|", flush=True)


def print_row(cost, *cells):
    figures = f"{cost.cpu_s:.1f} | {cost.wall_s:.1f} | {cost.requests:,} | {cost.peak_gb:.2f}"
    print("|", " | ".join(cells), "|", figures, "|", flush=True)
