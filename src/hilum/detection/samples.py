"""Training patches: around nodules, around mined false positives, and anywhere in the lungs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from hilum.detection.augmentation import View, vary_intensity
from hilum.detection.pasting import paste
from hilum.imaging.geometry import Findings, Floats
from hilum.imaging.prepared import ScanOpener
from hilum.spec.detection import Sampling

REGIONS_PER_PATCH = 2


@dataclass(frozen=True)
class LabelledScan:
    open: ScanOpener
    findings: Findings


class Patches(Dataset[dict[str, Tensor]]):
    """An endless stream in which patch `index` is the same whoever asks for it, and whenever."""

    def __init__(
        self,
        scans: Sequence[LabelledScan],
        hard_negatives: Sequence[tuple[int, Floats]],
        spec: Sampling,
        seed: int,
    ) -> None:
        self._scans, self._hard_negatives = scans, hard_negatives
        self._spec, self._seed = spec, seed
        self._nodules = [
            (number, nodule)
            for number, scan in enumerate(scans)
            for nodule in scan.findings.nodules.rows()
        ]
        # Large nodules are rare, and the worst to miss.
        weights = np.concatenate([scan.findings.nodules.diameters_mm for scan in scans])
        self._nodule_odds = weights / weights.sum()

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        rng = np.random.default_rng([self._seed, index])
        number, point_mm = self._choose_site(rng)
        scan, findings = self._scans[number].open(), self._scans[number].findings
        if point_mm is None:
            point_mm = scan.region.random_point(rng)
        view = View.around(point_mm, self._spec.patch_voxels, scan.grid.spacing_mm, rng)

        nodules = view.boxes(findings.nodules)
        inside = ((nodules[:, :3] > 0) & (nodules[:, :3] < view.extent_mm)).all(axis=1)
        # A nodule that only reaches into the patch is no target, and no background either.
        excluded = np.concatenate([view.boxes(findings.excluded), nodules[~inside]])
        hu, nodules = view.cut(scan), nodules[inside]
        for _ in range(rng.integers(self._spec.pasted_nodules + 1)):
            number, nodule = self._random_nodule(rng)
            taken = np.concatenate([nodules, excluded])
            if (pasted := paste(hu, taken, self._scans[number].open(), nodule, rng)) is not None:
                nodules = np.vstack([nodules, pasted])
        return {
            "hu": vary_intensity(hu, rng),
            "nodules": _padded(nodules),
            "excluded": _padded(excluded),
            "regions": torch.tensor(_regions(nodules, view.extent_mm, rng)).float(),
        }

    def _random_nodule(self, rng: np.random.Generator) -> tuple[int, Floats]:
        return self._nodules[rng.choice(len(self._nodules), p=self._nodule_odds)]

    def _choose_site(self, rng: np.random.Generator) -> tuple[int, Floats | None]:
        if rng.random() < self._spec.nodule_share:
            number, nodule = self._random_nodule(rng)
            return number, nodule[:3]
        if self._hard_negatives and rng.random() < self._spec.hard_negative_share:
            return self._hard_negatives[int(rng.integers(len(self._hard_negatives)))]
        return int(rng.integers(len(self._scans))), None


def _regions(nodules: Floats, extent_mm: Floats, rng: np.random.Generator) -> Floats:
    """Rough boxes on the nodules, so that the second stage learns before proposals are any good."""
    if len(nodules):
        boxes = nodules[rng.integers(len(nodules), size=REGIONS_PER_PATCH)]
    else:
        boxes = rng.uniform([0, 0, 0, 4], [*extent_mm, 20], (REGIONS_PER_PATCH, 4))
    return np.asarray(boxes + boxes[:, 3:] * rng.uniform(-0.2, 0.2, boxes.shape))


def _padded(boxes: Floats) -> Tensor:
    """With one empty box, so that no patch has none."""
    return torch.tensor(np.concatenate([boxes, np.zeros((1, 4))])).float()
