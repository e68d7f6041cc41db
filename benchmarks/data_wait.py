"""How long detection training waits for data, from a distant bucket with little scratch space.

    python -m benchmarks.data_wait SOURCE

SOURCE is the implant benchmark, or another folder in LUNA16's layout with four subsets or more.
The network of jobs/detection-cpu.yaml trains twice under `hilum run`, with one process and one
loader: with a folder as the store, and with a real MinIO whose every answer comes 20 ms late.
Both take the same patches from the same prepared scans, so their weights must be the same.
MinIO, which must be on PATH, and the proxy that delays it share the training's cores.
"""

import argparse
import asyncio
import os
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from hilum.cli.tables import print_table
from hilum.datasets.manifest import RECORDS, RECORDS_FILE, Manifest
from hilum.models.bundle import FILE_NAME
from hilum.runs.stored_models import find_model
from hilum.store import Store, open_store
from tests.support.minio import Minio
from tests.support.watched_run import Running

JOB = Path(__file__).parents[1] / "jobs/detection-cpu.yaml"
LATENCY_S = 0.02
SCRATCH_SHARE = 0.65  # of the fold's prepared scans
CHANGES = [
    "resources.processes=1",
    "resources.loaderWorkers=1",
    "training.epochs=1",
    "detection.sampling.scansAtOnce=4",
]


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """One direction of a connection. It delays bytes as distance does, without slowing them."""
    in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, data = await in_flight.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                return writer.close()
            writer.write(data)

    delivering = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await reader.read(2**20):
            in_flight.put_nowait((time.monotonic() + LATENCY_S / 2, data))
    in_flight.put_nowait((0, b""))
    await delivering


def distant(endpoint: str) -> str:
    """Another endpoint on loopback for the same server, with LATENCY_S added to a round trip."""

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = int(endpoint.rpartition(":")[2])
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(forward(reader, to_server), forward(from_server, writer))

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"


def disk_bytes(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total


def files(store: Store, name: str) -> list[str]:
    return [entry.key for entry in store.entries("steps") if entry.key.endswith(f"/{name}")]


class Training:
    """A run, as far as the end of its training."""

    def __init__(self, source: Path, store: Store, changes: list[str]) -> None:
        arguments = [JOB, "--source", source, "--store", store.uri]
        arguments += [f"--set={change}" for change in changes]
        with tempfile.TemporaryDirectory() as scratch, ExitStack() as ending:
            own = {"HILUM_SCRATCH": scratch, "OMP_NUM_THREADS": "1"}  # the loader takes a core too
            run = Running(*arguments, environment=os.environ | own)
            ending.callback(run.kill_all)
            step, self.peak_bytes = run.wait_for("training begins")["step"], 0
            while not run.events("step done", step=step) and run.runner.poll() is None:
                self.peak_bytes = max(self.peak_bytes, disk_bytes(scratch))
                time.sleep(0.2)
            run.wait_for("step done", step=step)
        self.events = run.events
        (weights,) = find_model(store.uri_for(*files(store, FILE_NAME)), store).weights
        self.bits = {name: values.tobytes() for name, values in weights.items()}

    def figures(self) -> list[str]:
        laps = self.events("progress", activity="training")
        steps = np.diff([0, *(lap["done"] for lap in laps)])
        rates = np.array([lap["samples_per_s"] for lap in laps])
        shares, times = np.array([lap["data_wait_share"] for lap in laps]), steps / rates
        (streamed,) = self.events("scans streamed") or [{"fetches": 0, "bytes": 0}]
        return [
            f"{np.average(shares, weights=times):.1%}",
            f"{np.average(shares[1:], weights=times[1:]):.1%}",
            f"{np.average(rates, weights=times):.1f}",
            f"{self.peak_bytes / 1e6:.0f}",
            f"{streamed['fetches']}",
            f"{streamed['bytes'] / 1e6:.0f}",
        ]


def fold_bytes(store: Store) -> int:
    """Of the prepared scans that train or validate."""
    # Shards that end together each leave a copy of the records.
    (manifest,), (records, *_) = files(store, "manifest.json"), files(store, RECORDS_FILE)
    (fold,) = Manifest.model_validate_json(store.read(manifest)).folds
    keys = {scan: r.key for scan, r in RECORDS.validate_json(store.read(records)).items() if r.key}
    scans = keys.keys() & {*fold.training, *fold.validation}
    return sum(entry.size_bytes for scan in scans for entry in store.entries(keys[scan]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    changes = [*CHANGES, f"training.stepsPerEpoch={options.steps}", *options.set]

    with (
        tempfile.TemporaryDirectory() as temporary,
        Minio("minio", Path(temporary)) as minio,
        pytest.MonkeyPatch.context() as environment,
    ):
        folder, bucket = open_store(f"{temporary}/store"), open_store(minio.new_bucket(environment))
        local = Training(options.source, folder, changes)
        for entry in (*folder.entries("steps/prepare"), *folder.entries("sources")):
            bucket.write(entry.key, folder.read(entry.key))  # spares preparing them again

        data_bytes = fold_bytes(folder)
        changes.append(f"resources.steps.train.scratchGib={SCRATCH_SHARE * data_bytes / 2**30:.3f}")
        environment.setenv("HILUM_S3_ENDPOINT", distant(minio.variables["HILUM_S3_ENDPOINT"]))
        remote = Training(options.source, bucket, changes)

    print_table(
        ["STORE", "WAITING", "AFTER 25 STEPS", "PATCHES/S", "SCRATCH MB", "FETCHES", "FETCHED MB"],
        [["folder", *local.figures()], [f"MinIO, +{LATENCY_S * 1000:g} ms", *remote.figures()]],
    )
    print(f"Scans of the fold: {data_bytes / 1e6:.0f} MB")
    print(f"Scratch allowed: {SCRATCH_SHARE * data_bytes / 1e6:.0f} MB")
    print(f"Same weights: {local.bits == remote.bits}")


if __name__ == "__main__":
    main()
