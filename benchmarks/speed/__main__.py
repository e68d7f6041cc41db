"""Hilum beside MONAI on the CPU: preprocessing, and from a scan on disk to marks.

    python -m benchmarks.speed SCAN... [--model FILE] [--threads N]

The scans are uncompressed MetaImage or NIfTI files. docs/benchmarks.md has the method.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measuring import apart

JOBS = Path(__file__).parents[2] / "jobs"
THREAD_LIMITS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"]


def preprocessing(scans, out):
    heading("To 1 mm, and saved")
    peer = apart("benchmarks.speed.monai_side.preprocess", scans, out)
    show("MONAI", peer)
    own = apart("benchmarks.speed.hilum_preprocessing.preprocess", scans, out)
    show("Hilum, with its lung mask", own, peer)


def searching(scans, out, model, piece):
    heading("From disk to marks")
    peer, without_overlap, remark = apart("benchmarks.speed.monai_side.search", scans, piece)
    show("MONAI's LUNA16 recipe", peer)
    show("  if its windows wasted no voxel", without_overlap, peer)
    for source in (model or JOBS / "detection-cpu.yaml", JOBS / "detection-luna16.yaml"):
        own = apart("benchmarks.speed.hilum_search.search", scans, out, source)
        show(f"Hilum, {source.name}", own, peer)
    print(remark)


def heading(title):
    print(f"\n{title:36}  wall s    CPU s  peak GB   times as fast: by wall  by CPU")


def show(name, cost, peer=None):
    ratios = f"{peer.wall_s / cost.wall_s:25.1f}{peer.cpu_s / cost.cpu_s:8.1f}" if peer else ""
    print(f"{name:36}{cost.wall_s:8.2f}{cost.cpu_s:9.2f}{cost.peak_gb:9.2f}{ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--model", type=Path, help="in place of the CPU job's, untrained")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--piece", type=int, nargs=3, default=[192, 192, 80], help="voxels that MONAI is timed on"
    )
    parser.add_argument("--only", choices=["preprocessing", "searching"])
    options = parser.parse_args()

    os.environ |= dict.fromkeys(THREAD_LIMITS, str(options.threads))
    print(f"Means over {len(options.scans)} scan(s) on {options.threads} thread(s), less imports")
    with TemporaryDirectory() as out:
        if options.only != "searching":
            preprocessing(options.scans, Path(out))
        if options.only != "preprocessing":
            searching(options.scans, Path(out), options.model, options.piece)


if __name__ == "__main__":
    main()
