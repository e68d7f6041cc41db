"""Choosing a detector's settings: the CPU or GPU recipe of jobs/, scaled to the data."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hilum.autoconfig.choices import Choice, Proposal, round_into
from hilum.autoconfig.fingerprint import Evidence, Fingerprint
from hilum.autoconfig.hardware import USUAL_GPU_GB, Hardware
from hilum.datasets.cohort import Cohort
from hilum.datasets.labels.reading import NoLabelsError
from hilum.datasets.layouts.annotated_scans import has_annotations, index_source
from hilum.datasets.listing import SourceMetadata
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError, pluralise
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.reading import read_ct
from hilum.spec.data import Source
from hilum.spec.detection import Preprocessing
from hilum.spec.resources import Resources
from hilum.store import Store
from hilum.task import Autoconfig
from hilum.tasks.detection.masses import list_centres_and_sides
from hilum.tasks.detection.preprocessing import prepare


class Baseline(NamedTuple):
    """A recipe for nodules of 3 to 30 mm, with the most work that its hardware should do."""

    spacing_mm: tuple[float, float, float]
    patch_voxels: tuple[int, int, int]
    epochs: int
    steps_per_epoch: tuple[int, int]  # the fewest and the most
    warmup_steps: int
    learning_rate: float
    weight_decay: float
    detector: dict[str, object]
    reducer: dict[str, object]


ON_CPU = Baseline(
    spacing_mm=(0.9, 0.9, 1.5),
    patch_voxels=(48, 48, 24),
    epochs=4,
    steps_per_epoch=(100, 900),
    warmup_steps=100,
    learning_rate=0.004,
    weight_decay=0.02,
    detector={"backbone": {"layers": [1, 3, 2], "channels": 16, "growth": 16}, "headChannels": 32},
    reducer={"rateFactor": 3, "stepsFactor": 2},
)
ON_GPU = Baseline(
    spacing_mm=(0.8, 0.8, 1.25),
    patch_voxels=(96, 96, 80),
    epochs=20,
    steps_per_epoch=(250, 5000),
    warmup_steps=500,
    learning_rate=0.001,
    weight_decay=0.05,
    detector={"backbone": {"layers": [2, 6, 6], "channels": 32, "growth": 48}, "headChannels": 128},
    reducer={"views": {"pixels": 25, "widths": [48, 96, 128]}, "rateFactor": 2, "stepsFactor": 0.5},
)

LARGEST_LESION_MM = 100  # the median of organs is larger
LUNG_CHECK = Preprocessing(spacing_mm=[3, 3, 3])
SCANS_CHECKED = 3
SMALL_NODULE_MM = 8  # smaller ones need the baseline's spacing
MOST_COARSENING = 2
COARSEST_MM = 5
PATCH_MARGIN = 1.2
PATCHES_PER_GPU = 8  # of the baseline's size
STRIDE = 8
STEPS_PER_NODULE = 5  # in each epoch
SCANS_IN_PLAY_ON_GPUS = 256
MOST_CPU_SPEEDUP = 4


class DetectionAutoconfig(Autoconfig):
    def find_evidence(self, source: Store, spec: Source, known: SourceMetadata) -> Evidence:
        if _has_nodule_table(source, spec):
            return Evidence.TABLE
        with suppress(RefusalError):  # labels that are refused are labels all the same
            try:
                known |= index_source(source, spec, known)[1]
            except NoLabelsError:
                return Evidence.NONE
        return Evidence.LABEL_FILES

    def justify(self, data: Fingerprint) -> str:
        cohort = data.cohort
        if not cohort.nodule_diameter_mm:
            raise RefusalError("No scan that is used has a nodule.")
        reason = f"Detection, as the labels mark {pluralise(cohort.nodules, 'lesion')}"
        if _has_nodule_table(data.source, data.spec.data):
            return f"{reason}."
        if (median_mm := cohort.nodule_diameter_mm.median) > LARGEST_LESION_MM:
            raise RefusalError(f"Its labels are of organs, {median_mm:.0f} mm wide at the median.")
        labelled = [case for case in data.cases if case.nodules]
        if np.mean(data.examine(SCANS_CHECKED, _measure_share_in_lungs, labelled)) < 0.5:
            raise RefusalError("Its lesions lie outside the lungs, where a detector does not look.")
        return f"{reason} in chest CT. To learn masks instead, give --task segmentation."

    def propose(self, data: Fingerprint, hardware: Hardware) -> Proposal:
        baseline, nodules = ON_GPU if hardware.gpus else ON_CPU, data.cohort.nodules
        if not nodules:
            raise RefusalError("No scan that is used has a nodule.")
        diameters_mm = [nodule[3] for case in data.cases for nodule in case.nodules]
        small_mm, large_mm = np.percentile(diameters_mm, [10, 95]).tolist()
        spacing = _choose_spacing(baseline, data.cohort, small_mm)
        patch = _choose_patch(baseline, spacing.value, large_mm)
        choices = [spacing, patch, *_choose_sampling(hardware), *_choose_models(baseline)]
        choices += _choose_schedule(baseline, nodules, hardware)
        if hardware.gpus and hardware.gpu_memory_gb < USUAL_GPU_GB:
            tile = Resources().tile_megavoxels / 2
            choices.append(Choice("resources.tileMegavoxels", tile, "Half the usual, to fit."))
        return Proposal(
            choices, PATCHES_PER_GPU * math.prod(ON_GPU.patch_voxels) / math.prod(patch.value)
        )


AUTOCONFIG = DetectionAutoconfig()


def _has_nodule_table(source: Store, spec: Source) -> bool:
    return not spec.label_formats and has_annotations(source, spec)


def _measure_share_in_lungs(case: Case, image: list[Path], mask: MaskInput | None) -> float:
    """Count a mass that replaces part of a lung too, by the points around its edge."""
    scan, _ = prepare(read_ct(image)[0], LUNG_CHECK)
    points_mm = list_centres_and_sides(case.findings.nodules)
    return float(scan.region.contains(points_mm).any(axis=1).mean())


def _choose_spacing(baseline: Baseline, cohort: Cohort, small_mm: float) -> Choice:
    """Coarsen the baseline where even the small nodules are large, or the scans are coarse."""
    spacing_mm = np.multiply(
        baseline.spacing_mm, np.clip(small_mm / SMALL_NODULE_MM, 1, MOST_COARSENING)
    )
    reason = f"Fine enough for the small nodules, of {small_mm:.1f} mm"
    if (pixels := cohort.pixel_spacing_mm) and (slices := cohort.slice_spacing_mm):
        # Thick slices are halved, so that a nodule's centre can lie between two of them.
        spacing_mm = np.maximum(spacing_mm, [pixels.median, pixels.median, slices.median / 2])
        reason += (
            f", in scans with pixels of {pixels.median:.2g} mm and slices {slices.median:.3g} mm "
            "apart"
        )
    rounded_mm = [min(round(side_mm * 20) / 20, COARSEST_MM) for side_mm in spacing_mm.tolist()]
    return Choice("detection.preprocessing.spacingMm", rounded_mm, f"{reason}.")


def _choose_patch(baseline: Baseline, spacing_mm: list[float], large_mm: float) -> Choice:
    """Enlarge the baseline's patch, up to twice each side, until it holds a large nodule."""
    voxels = [
        round_into(PATCH_MARGIN * large_mm / step_mm, STRIDE, side, 2 * side)
        for side, step_mm in zip(baseline.patch_voxels, spacing_mm, strict=True)
    ]
    sides = " × ".join(f"{side_mm:.0f}" for side_mm in np.multiply(voxels, spacing_mm))
    reason = f"A patch is {sides} mm, for large nodules of {large_mm:.0f} mm."
    return Choice("detection.sampling.patchVoxels", voxels, reason)


def _choose_sampling(hardware: Hardware) -> list[Choice]:
    pasting = "Copies of training nodules are pasted into other patches, for more variety."
    if hardware.gpus:
        mixing = "Patches come from many scans at a time, so that batches are well mixed."
        return [
            Choice("detection.sampling.pastedNodules", 2, pasting),
            Choice("detection.sampling.scansAtOnce", SCANS_IN_PLAY_ON_GPUS, mixing),
        ]
    mining = "Searching whole scans for false positives is slow on a CPU."
    return [
        Choice("detection.sampling.pastedNodules", 3, pasting),
        Choice("detection.sampling.noduleShare", 0.3),
        Choice("detection.sampling.minedScans", 7, mining),
    ]


def _choose_models(baseline: Baseline) -> list[Choice]:
    models = [
        {"name": "rfcn", **baseline.detector},
        {"name": "reducer", "kind": "multi-view-cnn", "candidatesFrom": "rfcn", **baseline.reducer},
    ]
    reason = "A detector that suits the hardware, and a network that removes its false positives."
    return [
        Choice("detection.models", models, reason),
        Choice("detection.ensemble.members", ["rfcn", "reducer"]),
    ]


def _choose_schedule(baseline: Baseline, nodules: int, hardware: Hardware) -> list[Choice]:
    speedup = 1 if hardware.gpus else round_into(hardware.cores // 2, 1, 1, MOST_CPU_SPEEDUP)
    epochs = baseline.epochs * speedup
    fewest, most = baseline.steps_per_epoch
    steps = round_into(STEPS_PER_NODULE * nodules, 50, fewest, most)
    reason = (
        f"{STEPS_PER_NODULE} steps an epoch for each of the {nodules} nodules, but from {fewest} "
        f"to {most} on {hardware}."
    )
    return [
        Choice("training.stepsPerEpoch", steps, reason),
        Choice("training.epochs", epochs),
        Choice("training.warmupSteps", min(baseline.warmup_steps, epochs * steps // 10)),
        Choice("training.optimiser", "adamw"),
        Choice("training.learningRates", [baseline.learning_rate]),
        Choice("training.weightDecay", baseline.weight_decay),
        Choice("training.precision", "mixed" if hardware.gpus else "fastest"),
    ]
