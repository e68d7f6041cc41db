"""How well nodules are outlined from rough marks.

    python -m benchmarks.outlines DATA [--only tuning|test|scans|tumours]

DATA is the folder of real data that the tests use. docs/benchmarks.md gives the method.
"""

import argparse
import csv
import hashlib
import time
from collections import Counter
from itertools import combinations, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from hilum.imaging.drawn_mask import DrawnMask, MaskRecipe
from hilum.imaging.io.dicom.painting import paint_mask
from hilum.imaging.io.dicom.rtstruct import measure_rtstruct
from hilum.imaging.io.dicom.seg import measure_seg
from hilum.imaging.io.reading import read_ct
from hilum.imaging.nodules.measures import measure_nodule
from hilum.imaging.nodules.outline import NoOutlineError, outline_nodule
from hilum.imaging.structures import join_pieces
from hilum.imaging.voxel_grid import VoxelGrid
from hilum.scoring.bootstrap import RESAMPLES, percentile_interval, resample_patients
from hilum.scoring.wording import format_interval

SCAN_FOLDERS = ("scans", "more_scans")
MARKS = 9  # for each lesion of a whole scan
THRESHOLD_HU, WIDER = -750, 1.12  # chosen on the tuning patients
WALL_MASS = np.array([41, 200, -209]), 62  # in two_kernels, which has boxes but no outline


class Crop(NamedTuple):
    row: dict
    ct: sitk.Image
    truth: np.ndarray
    is_whole: bool  # the mask reaches neither the crop's first slice nor its last


class Score(NamedTuple):
    patient: str
    diameter_mm: float
    is_whole: bool
    dice: float
    baselines: list  # Dice of a threshold in the true sphere, a wider one, and the widened mark
    error_mm: float
    seconds: float


class Attempt(NamedTuple):
    outline: object  # None if it was refused
    voxels: np.ndarray
    seconds: float
    reason: str = ""


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def read_sphere(row):
    return np.array([float(row[f"coord{axis}"]) for axis in "XYZ"]), float(row["diameter_mm"])


def read_crops(data, part, most=None):
    """Yield the crops of half of the patients. Those with a whole scan are never tuned on."""
    hosts = {path.name for folder in SCAN_FOLDERS for path in (data / folder).iterdir()}
    rows = (
        row
        for row in read_rows(data / "nodules/index.csv")
        if (row["patient"] in hosts or hashlib.sha256(row["patient"].encode()).digest()[0] % 2)
        == (part == "test")
    )
    for row in islice(rows, most):
        ct, mask = (sitk.ReadImage(data / "nodules" / to / row["file"]) for to in ("image", "mask"))
        truth = sitk.GetArrayFromImage(mask) > 0
        ct, added = extend(ct, read_sphere(row)[1])
        yield Crop(row, ct, np.pad(truth, [(added,), (0,), (0,)]), not truth[[0, -1]].any())


def extend(crop, diameter_mm):
    """Add slices that continue a crop's lung and wall, as most crops end where the nodule does."""
    hu = sitk.GetArrayFromImage(crop).astype(np.float32).clip(-1024)
    pixel_mm, _, step_mm = crop.GetSpacing()
    added, width = int(np.ceil(diameter_mm / step_mm)) + 1, int(1.5 * diameter_mm / pixel_mm) | 1
    first, last = (ndimage.grey_opening(ndimage.gaussian_filter(hu[k], 1), width) for k in (0, -1))
    ct = sitk.GetImageFromArray(np.array([*[first] * added, *hu, *[last] * added]))
    ct.CopyInformation(sitk.ConstantPad(crop, (0, 0, added), (0, 0, added)))
    return ct, added


def perturb(centre_mm, diameter_mm, seed):
    """Yield marks that are 0.5 to 1.5 mm off, more beyond 15 mm, and up to 25% off in size."""
    rng = np.random.default_rng(list(hashlib.sha256(seed.encode()).digest()))
    while True:
        towards = rng.normal(size=3)
        off_mm = rng.uniform(0.5, 1.5) * max(1, diameter_mm / 15)
        size_mm = diameter_mm * rng.uniform(0.75, 1.25)
        yield centre_mm + off_mm * towards / np.linalg.norm(towards), size_mm


def attempt(ct, mark):
    """Outline a mark, and paint the outline onto the whole grid."""
    voxels, start = np.zeros(ct.GetSize()[::-1], bool), time.process_time()
    try:
        outline = outline_nodule(ct, *mark)
    except NoOutlineError as error:
        return Attempt(None, voxels, time.process_time() - start, str(error))
    seconds = time.process_time() - start
    corner = np.array(ct.TransformPhysicalPointToIndex(outline.mask.GetOrigin()))
    box = tuple(map(slice, corner, corner + outline.mask.GetSize()))
    voxels[box[::-1]] = sitk.GetArrayViewFromImage(outline.mask)
    return Attempt(outline, voxels, seconds)


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def score_crop(crop):
    centre_mm, diameter_mm = read_sphere(crop.row)
    mark_mm, size_mm = next(perturb(centre_mm, diameter_mm, crop.row["file"]))
    found = attempt(crop.ct, (mark_mm, size_mm))
    points_mm = VoxelGrid.from_image(crop.ct).to_world(np.indices(crop.ct.GetSize()).T)
    dense = sitk.GetArrayViewFromImage(crop.ct) > THRESHOLD_HU
    spheres = (centre_mm, diameter_mm), (centre_mm, WIDER * diameter_mm), (mark_mm, WIDER * size_mm)
    within = (np.linalg.norm(points_mm - at, axis=-1) <= across / 2 for at, across in spheres)
    return Score(
        crop.row["patient"],
        diameter_mm,
        crop.is_whole,
        dice(found.voxels, crop.truth),
        [dice(sphere & dense, crop.truth) for sphere in within],
        found.outline.diameter_mm - diameter_mm if found.outline else np.nan,
        found.seconds,
    )


def describe_mean(values, patients):
    names, owners = np.unique(patients, return_inverse=True)
    draws = islice(resample_patients(len(names)), RESAMPLES)
    means = np.array([np.average(values, weights=times[owners]) for times in draws])
    return f"{values.mean():.3f} ({format_interval(percentile_interval(means))})"


def report_crops(data, part):
    scores = Score(*map(np.array, zip(*map(score_crop, read_crops(data, part)), strict=True)))
    sizes_mm = scores.diameter_mm
    groups = {
        "all": sizes_mm > 0,
        "under 6 mm": sizes_mm < 6,
        "6 to 10 mm": (sizes_mm >= 6) & (sizes_mm < 10),
        "10 mm and more": sizes_mm >= 10,
        "clear of the crop's ends": scores.is_whole,
    }
    for name, chosen in groups.items():
        own = Score(*(column[chosen] for column in scores))
        print(
            f"{name}: {chosen.sum()} nodules of {len(set(own.patient))} patients, "
            f"{np.isnan(own.error_mm).sum()} refused; Dice {describe_mean(own.dice, own.patient)}, "
            f"baselines {', '.join(describe_mean(one, own.patient) for one in own.baselines.T)}; "
            f"median diameter error {np.nanmedian(own.error_mm):+.2f} mm, "
            f"absolute {np.nanmedian(abs(own.error_mm)):.2f}; "
            f"{1000 * np.median(own.seconds):.0f} ms"
        )


def paint(path, ct, number=1):
    return paint_mask(DrawnMask([path], MaskRecipe([{number: 1}], 1)), ct) > 0


def measure(mask, ct):
    image = sitk.GetImageFromArray(mask.view(np.uint8))
    image.CopyInformation(ct)
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    return measure_nodule(image[box[::-1]], ct)


def compare(pairs):
    """Return the mean Dice, and differences in diameter and long axis, of pairs of outlines."""
    rows = [
        (
            dice(one.voxels, other.voxels),
            abs(one.outline.diameter_mm - other.outline.diameter_mm),
            abs(one.outline.long_axis_mm - other.outline.long_axis_mm),
        )
        if one.outline
        else (0, np.nan, np.nan)
        for one, other in pairs
    ]
    return np.nanmean(rows, axis=0) if rows else np.full(3, np.nan)


def describe_agreement(ours, theirs):
    return (
        f"Dice, diameter and long axis against a reference {np.round(ours, 2)}, "
        f"between two references {np.round(theirs, 2)}"
    )


def score_lesion(name, ct, centre_mm, diameter_mm, masks):
    """Print how rough marks are outlined. Return their errors, and the two kinds of agreement."""
    marks = islice(perturb(centre_mm, diameter_mm, name), MARKS)
    found = [attempt(ct, mark) for mark in marks]
    references = [Attempt(measure(mask, ct), mask, 0) for mask in masks]
    agreement = compare(product(found, references)), compare(combinations(references, 2))
    sizes_mm = np.sort([one.outline.diameter_mm if one.outline else np.inf for one in found])
    print(
        f"{name}: {diameter_mm:.1f} mm, outlined as {np.median(sizes_mm):.1f} "
        f"({sizes_mm[0]:.1f} to {sizes_mm[-1]:.1f}) "
        f"in {1000 * np.median([one.seconds for one in found]):.0f} ms;",
        describe_agreement(*agreement) if masks else "",
        *Counter(one.reason for one in found if one.reason).items(),
        flush=True,
    )
    return sizes_mm - diameter_mm, agreement


def find_readers(folder, centre_mm, diameter_mm):
    """Yield the SEG file of each reader's outline of a nodule."""
    for path in sorted(folder.glob("*.dcm")):
        whole = join_pieces(measure_seg(path).structures[0].pieces)
        if np.linalg.norm(whole.centre - centre_mm) < diameter_mm / 2:
            yield path


def mark_normal_tissue(ct, nodule_mm, diameter_mm):
    """Yield the kind of each of some random marks near a nodule, and whether it is refused."""
    grid, rng = VoxelGrid.from_image(ct), np.random.default_rng(0)
    voxel, reach = grid.to_voxels(nodule_mm), 50 / grid.spacing_mm
    ends = np.clip([voxel - reach, voxel + reach], 0, grid.size).astype(int).tolist()
    near = ct[tuple(map(slice, *ends))]
    hu = sitk.GetArrayViewFromImage(near)
    is_lung, is_dense = (hu < -600) & (hu > -960), hu > -150
    window = np.rint(14 / grid.spacing_mm[::-1]).astype(int) | 1
    share = ndimage.uniform_filter(is_lung.astype(np.float32), window)  # of lung around a voxel
    kinds = {
        "lung": is_lung & (share > 0.95),
        "wall": is_dense & (share > 0.25) & (share < 0.45),
        "vessels": is_dense & (share > 0.72),
    }
    for kind, chosen in kinds.items():
        points_mm = VoxelGrid.from_image(near).to_world(np.argwhere(chosen)[:, ::-1])
        points_mm = points_mm[np.linalg.norm(points_mm - nodule_mm, axis=1) > diameter_mm + 5]
        for point_mm in rng.permutation(points_mm)[:20]:
            yield kind, not attempt(ct, (point_mm, rng.uniform(4, 10))).outline


def report_scans(data):
    errors_mm, read, normal = [], [], Counter()
    for folder in (data / name for name in SCAN_FOLDERS):
        nodules = read_rows(folder / "annotations.csv")
        for scan in read_rows(folder / "scans.csv"):
            own = [read_sphere(row) for row in nodules if row["seriesuid"] == scan["seriesuid"]]
            ct = read_ct(sorted((folder / scan["path"]).iterdir()))[0] if own else None
            for number, sphere in enumerate(own, 1):
                readers = find_readers(data / "outlines/seg" / scan["patient"], *sphere)
                masks = [paint(path, ct) for path in readers]
                errors, agreement = score_lesion(f"{scan['path']} {number}", ct, *sphere, masks)
                errors_mm.append(errors)
                normal.update(mark_normal_tissue(ct, *sphere))
                read += [agreement] if masks else []
    print(
        f"{len(errors_mm)} nodules: median diameter error {np.median(errors_mm):+.2f} mm, "
        f"absolute {np.median(np.abs(errors_mm)):.2f}"
    )
    for kind in sorted({kind for kind, _ in normal}):
        print(f"Marks on {kind}: {normal[kind, True]} refused, {normal[kind, False]} outlined")
    print(f"Medians of {len(read)} nodules:", describe_agreement(*np.median(read, axis=0)))


def list_tumours(data):
    """Yield the name, scan, centre, diameter and reference masks of each tumour."""
    for folder in sorted((data / "tumours").glob("QIN*")):
        ct = read_ct(sorted((folder / "CT").iterdir()))[0]
        masks = [paint(path, ct) for path in sorted((folder / "SEG").iterdir())]
        yield folder.name, ct, *measure_majority(masks, ct), masks
    ct = read_ct(sorted((data / "structure_set/CT").iterdir()))[0]
    path = data / "structure_set/RTSTRUCT.dcm"
    (number,) = (one.number for one in measure_rtstruct(path).structures if "Tumor" in one.name)
    masks = [paint(path, ct, number)]
    yield "structure_set", ct, *measure_majority(masks, ct), masks
    for name in ("series-2", "series-3"):
        ct = read_ct(sorted((data / "two_kernels" / name).iterdir()))[0]
        yield name, ct, *WALL_MASS, []


def measure_majority(masks, ct):
    outline = measure(2 * sum(mask.view(np.uint8) for mask in masks) >= len(masks), ct)
    return outline.centre_mm, outline.diameter_mm


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["tuning", "test", "scans", "tumours"])
    options = parser.parse_args()
    for part in [options.only] if options.only else ["test", "scans", "tumours"]:
        if part == "scans":
            report_scans(options.data)
        elif part == "tumours":
            for tumour in list_tumours(options.data):
                score_lesion(*tumour)
        else:
            report_crops(options.data, part)


if __name__ == "__main__":
    main()
