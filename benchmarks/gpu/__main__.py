"""Step time, data wait and peak memory of a detection job, beside MONAI's LUNA16 recipe.

    python -m benchmarks.gpu jobs/detection-luna16.yaml [--set resources.processes=1]

Each row is a training of its own under torchrun. docs/benchmarks.md has the method.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hilum.spec.loading import load_run

ROWS = [
    "hilum-mixed",
    "hilum-full",
    "hilum-mixed-compiled",
    "hilum-full-compiled",
    "monai-mixed",
    "monai-full",
]
COLUMNS = {
    "computes in": "",
    "step, ms": ".1f",
    "Mvoxel/s": ".2f",
    "data wait": ".1%",
    "warm-up, s": ".0f",
    "steps, GB": ".2f",
    "search, GB": ".2f",
    "reserved, GB": ".2f",
}


def measure(row, options, processes):
    """The figures of one row, or None if its training failed, as for lack of memory."""
    with TemporaryDirectory() as folder:
        order, figures = Path(folder, "order.json"), Path(folder, "figures.json")
        order.write_text(json.dumps(vars(options) | {"row": row}))
        launcher = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        worker = [f"--nproc-per-node={processes}", "-m", "benchmarks.gpu.worker", folder]
        failed = subprocess.run([sys.executable, "-m", *launcher, *worker]).returncode
        return None if failed else json.loads(figures.read_text())


def show(name, cells):
    print(f"{name:22}", *(f"{cell:>12}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--steps", type=int, default=125, help="the first 25 are a warm-up")
    parser.add_argument("--scan-mm", type=float, nargs=3, default=[330, 240, 330])
    parser.add_argument("--monai-patch", type=int, nargs=3, help="in place of the recipe's")
    options = parser.parse_args()

    resources, failures = load_run(Path(options.job), options.set).spec.resources, 0
    show(f"{resources.processes} × {resources.device}", COLUMNS)
    for row in options.rows:
        if figures := measure(row, options, resources.processes):
            show(row, [format(figures[c], f) if c in figures else "–" for c, f in COLUMNS.items()])
        else:
            show(row, ["failed"])
            failures += 1
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
