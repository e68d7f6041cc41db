"""Pictures of a detector's hits, misses and false positives."""

import io
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.image import imsave

from hilum.evaluation.test_set import TestSet
from hilum.imaging.geometry import Floats
from hilum.imaging.prepared import LUNG_WINDOW_HU, PreparedScan
from hilum.report.plots import data_uri
from hilum.scoring.matching import ScanOutcome
from hilum.tasks.detection.nodule_table import find_slice
from hilum.worker.scans import PreparedScans

SIDE_MM = 60.0
PICTURES_PER_GROUP = 8


@dataclass
class Picture:
    scan: str
    centre_mm: Floats
    diameter_mm: float
    score: float  # -inf for a nodule without a mark
    views: tuple[str, ...] = ()
    slice: int | None = None


def build_galleries(
    test_set: TestSet, outcomes: Mapping[str, ScanOutcome], thresholds: Mapping[str, float]
) -> dict[str, list[Picture]]:
    """Draw hits across the range of scores, the largest misses and the top false positives."""
    nodules, false = [], []
    for scan, outcome in outcomes.items():
        if test_set.records[scan].refusal:
            continue
        for row, score in zip(outcome.nodules.rows(), outcome.nodule_scores, strict=True):
            nodules.append(Picture(scan, row[:3], row[3], score))
        false += [Picture(scan, row[:3], row[3], row[4]) for row in outcome.false_positives.rows()]

    hits = sorted((p for p in nodules if p.score >= thresholds[p.scan]), key=lambda p: -p.score)
    spread = np.linspace(0, len(hits) - 1, min(len(hits), PICTURES_PER_GROUP)).round()
    misses = sorted(
        (p for p in nodules if p.score < thresholds[p.scan]), key=lambda p: -p.diameter_mm
    )
    groups = {
        "hits": [hits[int(rank)] for rank in spread],
        "misses": misses[:PICTURES_PER_GROUP],
        "false": sorted(false, key=lambda p: -p.score)[:PICTURES_PER_GROUP],
    }

    shown = [picture for group in groups.values() for picture in group]
    for scan in {picture.scan for picture in shown}:
        with PreparedScans(test_set.context).fetch_temporarily(scan) as folder:
            for picture in shown:
                if picture.scan == scan:
                    picture.views = _render_views(PreparedScan.open(folder), picture.centre_mm)
                    picture.slice = find_slice(test_set.records[scan], picture.centre_mm)
    return groups


def _render_views(scan: PreparedScan, centre_mm: Floats) -> tuple[str, ...]:
    """Draw axial and coronal views as radiologists do: the patient's left is on the right."""
    middle, half = scan.grid.to_voxels(centre_mm), (SIDE_MM / 2 // scan.grid.spacing_mm).astype(int)
    cube = scan.window(middle - half, middle + half + 1)
    return _png(cube[:, :, half[2]].T), _png(cube[:, half[1], ::-1].T)


def _png(hu: np.ndarray) -> str:
    png, (low, high) = io.BytesIO(), LUNG_WINDOW_HU
    imsave(png, hu, vmin=low, vmax=high, cmap="gray", format="png")
    return data_uri(png.getvalue())
