"""Generated inputs: as many files as a large data set has, but each of them tiny."""

import json
import tarfile
from functools import cache

import numpy as np
import SimpleITK as sitk

from hilum.datasets.phantoms import make_phantom
from hilum.formats.findings import POINT_COLUMNS
from hilum.formats.tables import write_table
from tests.released.measuring import ARCHIVES, FOLDER, PINS
from tests.support.scans import write_dicom

MARKS_PER_SCAN = 100


@cache
def _small_phantom():
    image, nodules = make_phantom(np.random.default_rng(0))
    return sitk.BinShrink(image, [2, 2, 2]), nodules


def _move_phantom(number):
    """Return the phantom at a place of its own, which makes it another scan, and its nodules."""
    image, nodules = _small_phantom()
    moved = sitk.Image(image)
    moved.SetOrigin(np.add(image.GetOrigin(), [0, 0, number]).tolist())
    return moved, np.add(nodules.rows(), [0, 0, number, 0])


def write_scans(folder, count):
    """Write scans in LUNA16's layout, and beside the folder a table of random marks."""
    nodules, marks, rng = [], [], np.random.default_rng(0)
    for number in range(count):
        (image, own), scan = _move_phantom(number), f"scan-{number}"
        (subset := folder / f"subset{number % 10}").mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, subset / f"{scan}.mha")
        nodules += [[scan, *row] for row in own.round(2).tolist()]
        centres = rng.choice(own[:, :3], MARKS_PER_SCAN) + rng.normal(0, 9, (MARKS_PER_SCAN, 3))
        marks += [[scan, *centre, rng.random()] for centre in centres.round(2).tolist()]
    (folder / "annotations.csv").write_text(write_table([*POINT_COLUMNS, "diameter_mm"], nodules))
    (folder / "seriesuids.csv").write_text("".join(f"scan-{n}\n" for n in range(count)))
    folder.with_suffix(".csv").write_text(write_table([*POINT_COLUMNS, "probability"], marks))
    return folder


def write_series(folder, count):
    for number in range(count):
        write_dicom(folder / f"patient-{number}", _move_phantom(number)[0])
    return folder


def write_volumes(folder, count):
    """Write NIfTI files of two slices each, side by side."""
    folder.mkdir(parents=True)
    for number in range(count):
        voxels = np.random.default_rng(number).integers(0, 255, (2, 16, 16), np.uint8)
        sitk.WriteImage(sitk.GetImageFromArray(voxels), folder / f"{number}.nii")
    return folder


def unpack_tiny_models(folder):
    """Return the file of a tiny trained model for each task."""
    for name in ARCHIVES.values():
        with tarfile.open(FOLDER / name) as archive:
            archive.extractall(folder, filter="data")
    models = json.loads(PINS.read_text())["models"]
    return {task: folder / "store" / file for task, file in models.items()}
