"""The time to index scans with mask labels, beside the time to read those masks once.

    python -m benchmarks.mask_indexing [--scans 888] [--size 512 512 250]

Each mask is a compressed NIfTI file with two balls. The scans are stand-ins of the same size that
compress well, so the figures leave out the hashing of real scans, which any first index does.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from hilum.cli.tables import print_table
from hilum.datasets.layouts.annotated_scans import index_source
from hilum.datasets.listing import SourceMetadata
from hilum.spec.data import DataSpec
from hilum.store import open_store

RADIUS_VOXELS = 6


def write_source(folder: Path, scans: int, size: list[int]) -> None:
    shape = np.array(size[::-1])
    mask = np.zeros(shape, np.uint8)
    offsets = np.argwhere(np.ones([2 * RADIUS_VOXELS + 1] * 3)) - RADIUS_VOXELS
    ball = offsets[np.linalg.norm(offsets, axis=1) <= RADIUS_VOXELS]
    for centre in (shape // 4, shape * 3 // 4):
        mask[tuple((centre + ball).T)] = 1
    for name, voxels in (("imagesTr", mask.astype(np.int16) - 800), ("labelsTr", mask)):
        (folder / name).mkdir()
        sitk.WriteImage(sitk.GetImageFromArray(voxels), first := folder / name / "case_0.nii.gz")
        for number in range(1, scans):
            shutil.copy(first, first.with_name(f"case_{number}.nii.gz"))


def measure(name: str, work: Callable[[], None]) -> list[str]:
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    work()
    return [name, f"{time.process_time() - cpu_s:.1f}", f"{time.perf_counter() - wall_s:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=888)
    parser.add_argument("--size", type=int, nargs=3, default=[512, 512, 250])
    options, known = parser.parse_args(), SourceMetadata()
    with tempfile.TemporaryDirectory() as folder:
        write_source(Path(folder), options.scans, options.size)

        def read_masks() -> None:
            for path in Path(folder).glob("labelsTr/*"):
                sitk.ReadImage(path)

        def index() -> None:
            manifest, metadata = index_source(open_store(folder), DataSpec(source=folder), known)
            assert sum(len(case.nodules) for case in manifest.cases.values()) == 2 * options.scans
            known.update(metadata)

        work = {"reading the masks": read_masks, "first index": index, "second index": index}
        print_table(["WORK", "CPU S", "WALL S"], [measure(*step) for step in work.items()])


if __name__ == "__main__":
    main()
