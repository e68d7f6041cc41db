"""CPU time and memory of `index`, `froc` and the planner, at LUNA16's size and at ten times that.

    python -m benchmarks.scaling

The data is made up, with LUNA16's counts of scans, nodules and excluded findings, and 63 marks a
scan, as a published detector has. Voxel files are a few bytes long: hashing real ones takes time in
proportion to their size and no memory. The planner gets 10 folds of 4 rates, and then 100 folds.
Each figure is from a process of its own, and leaves out what importing takes.
"""

import contextlib
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from hilum.cli.froc import froc
from hilum.cli.tables import print_table
from hilum.formats.findings import POINT_COLUMNS
from hilum.formats.tables import write_table
from hilum.pipeline.common_steps import FoldOutline, Outline
from hilum.pipeline.summaries import IndexSummary
from hilum.runs.planner import index_step, make_plan
from hilum.spec.loading import load_run
from hilum.steps.index import build_index
from hilum.store import open_store
from hilum.task import find_task

JOB = Path(__file__).parents[1] / "jobs/detection-luna16.yaml"
SWEEP = "training.learningRates=[0.01, 0.001, 0.0001, 0.00001]"
SCANS, NODULES, EXCLUDED, MARKS = 888, 1186, 35_192, 55_677
PLANS = 100


def write_source(folder: Path, scale: int) -> None:
    rng = np.random.default_rng(0)
    scans = [f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{n:030}" for n in range(SCANS * scale)]
    for number, scan in enumerate(scans):
        (subset := folder / f"subset{number % 10}").mkdir(parents=True, exist_ok=True)
        (subset / f"{scan}.mhd").write_text(f"NDims = 3\nElementDataFile = {scan}.raw\n")
        (subset / f"{scan}.raw").write_text(scan)
    (folder / "seriesuids.csv").write_text("\n".join(scans))

    def rows(count: int, low: float, high: float) -> list[list[object]]:
        values = rng.uniform([-150, -150, -300, low], [150, 150, 0, high], (count * scale, 4))
        return [[scans[rng.integers(len(scans))], *row] for row in values.round(8).tolist()]

    nodules = rows(NODULES, 3, 30)
    hits = [[*nodule[:4], rng.uniform(0.9, 1)] for nodule in nodules]
    for name, column, table in (
        ("annotations", "diameter_mm", nodules),
        ("annotations_excluded", "diameter_mm", rows(EXCLUDED, 1, 8)),
        ("marks", "probability", hits + rows(MARKS - NODULES, 0, 1)),
    ):
        (folder / f"{name}.csv").write_text(write_table([*POINT_COLUMNS, column], table))


def index(folder: Path, _: int) -> None:
    run = load_run(JOB, [SWEEP], str(folder))
    found = build_index(run, index_step("id"), open_store(str(folder / "store")))
    assert not found.summary.refusal, found.summary.refusal
    found.manifest.model_dump_json()


def score(folder: Path, _: int) -> None:
    names = ("marks", "annotations", "annotations_excluded", "seriesuids")
    with contextlib.redirect_stdout(io.StringIO()):
        froc(*(folder / f"{name}.csv" for name in names))


def plan(folder: Path, scale: int) -> None:
    run, first = load_run(JOB, [SWEEP], str(folder)), index_step("id")
    folds = [FoldOutline(f"fold{n}", f"fitting{n}", f"test{n}", {}) for n in range(10 * scale)]
    steps = find_task("detection").plan.steps(run, first, Outline("data", folds))
    summaries = {
        first.key: IndexSummary(scans=SCANS * scale, steps=steps).model_dump(),
        steps[0].key: {"accepted": SCANS * scale, "refused": 0},
    }
    for _ in range(PLANS):
        assert len(make_plan(run, "id", summaries.get).ready) == 4 * len(folds)


def measure(work: Callable[[Path, int], None], folder: Path, scale: int) -> tuple[float, float]:
    """CPU seconds, and megabytes at the peak."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = psutil.Process().memory_info().rss, time.process_time()
    work(folder, scale)
    seconds = time.process_time() - start
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, (int(peak_kb) * 1024 - before) / 1e6


def main() -> None:
    works = {"index": index, "froc": score, f"planner, {PLANS} times": plan}
    figures: dict[str, list[tuple[float, float]]] = {name: [] for name in works}
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            write_source(Path(folder), scale)
            for name, work in works.items():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    figures[name].append(pool.apply(measure, (work, Path(folder), scale)))
    print_table(
        ["WORK", "CPU S", "AT 10×", "GROWTH", "MB", "AT 10×", "GROWTH"],
        [
            [name, *(f"{n:.2f}" for pair in zip(*both, strict=True) for n in _growth(*pair))]
            for name, both in figures.items()
        ],
    )


def _growth(small: float, large: float) -> tuple[float, float, float]:
    return small, large, large / small


if __name__ == "__main__":
    main()
