"""Choosing a U-Net's settings: the CPU or GPU recipe of jobs/, scaled to the data."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from hilum.autoconfig.choices import Choice, Proposal
from hilum.autoconfig.fingerprint import Evidence, Fingerprint
from hilum.autoconfig.hardware import Hardware
from hilum.autoconfig.slices import choose_epoch_length, choose_size
from hilum.datasets.layouts.prediction_sources import has_masks
from hilum.datasets.listing import SourceMetadata
from hilum.datasets.manifest import Case
from hilum.errors import RefusalError
from hilum.imaging.drawn_mask import MaskInput
from hilum.imaging.io.dicom.label_files import RTSTRUCT_KINDS, SEG_KINDS
from hilum.imaging.io.stack_files import read_mask, read_stack
from hilum.imaging.lungs.threshold import AIR_BELOW_HU
from hilum.spec.data import Source
from hilum.spec.segmentation import Segmentation
from hilum.store import Store
from hilum.task import Autoconfig
from hilum.tasks.segmentation.lung_labels import is_lung_mask

VOLUMES_EXAMINED = 20
MOST_LABELS = 32
PASSES_PER_EPOCH = 5  # over the slices
CPU_BATCH, GPU_BATCH = 8, 16
SAMPLES_PER_GPU = 8


class Examined(NamedTuple):
    side: int
    slices: int
    is_ct: bool
    values: set[int]  # of its mask
    shows_lungs: bool  # its mask is a large region of air


class SegmentationAutoconfig(Autoconfig):
    def find_evidence(self, source: Store, spec: Source, known: SourceMetadata) -> Evidence:
        kinds = {file.header.kind for file in known.values() if file.header}
        has_drawings = not kinds.isdisjoint([*SEG_KINDS, *RTSTRUCT_KINDS])
        return Evidence.LABEL_FILES if has_drawings or has_masks(source, spec) else Evidence.NONE

    def justify(self, data: Fingerprint) -> str:
        return f"Segmentation, as {data.cohort.masks} images have masks."

    def propose(self, data: Fingerprint, hardware: Hardware) -> Proposal:
        images = data.examine(VOLUMES_EXAMINED, _examine)
        choices = [] if data.spec.block(Segmentation).labels else _choose_labels(images)

        sides, largest = [image.side for image in images], 512 if hardware.gpus else 256
        size = choose_size("segmentation.preprocessing.sizePixels", sides, largest, hardware)
        choices.append(size)
        is_ct = all(image.is_ct for image in images)
        reason = "The values are those of CT." if is_ct else "The values are not Hounsfield units."
        scale = "ct" if is_ct else "percentiles"
        choices.append(Choice("segmentation.preprocessing.intensities", scale, reason))

        are_lungs = is_ct and fmean(image.shows_lungs for image in images) > 0.5
        if is_ct and not are_lungs:
            reason = "The masks are not of lungs, so a lung threshold is no fair comparison."
            choices.append(Choice("segmentation.lungBaselines", False, reason))
        choices += _choose_models(size.value, hardware, refine=are_lungs)
        slices = round(len(data.cases) * fmean(image.slices for image in images))
        return Proposal(choices + _choose_schedule(slices, hardware), SAMPLES_PER_GPU)


AUTOCONFIG = SegmentationAutoconfig()


def _examine(case: Case, image: list[Path], mask: MaskInput | None) -> Examined:
    opened = read_stack(image, is_ct=False)
    voxels, (slices, *sides) = opened.stack.values, opened.stack.shape
    is_ct = len(voxels) == 1 and bool(voxels.min() < AIR_BELOW_HU)
    if mask is None:  # the graph cut will make it
        return Examined(max(sides), slices, is_ct, set(), shows_lungs=True)
    labels = read_mask(mask, opened)
    values = {int(value) for value in np.unique(labels[labels != 0])}
    return Examined(max(sides), slices, is_ct, values, is_lung_mask(voxels[0], labels))


def _choose_labels(images: list[Examined]) -> list[Choice]:
    values = sorted(set().union(*(image.values for image in images)))
    if len(values) < 2 or values == [1, 255]:  # two ways to save a mask of one thing
        return []
    if len(values) > MOST_LABELS:
        raise RefusalError(
            f"The masks have {len(values)} values. Say which to learn in segmentation.labels."
        )
    labels = [{"name": f"label-{value}", "values": [value]} for value in values]
    reason = (
        f"The values in the {len(images)} masks that were examined. Any other counts as "
        "background. Rename the labels, or give one of them several values to merge them."
    )
    return [Choice("segmentation.labels", labels, reason)]


def _choose_models(size: int, hardware: Hardware, *, refine: bool) -> list[Choice]:
    """Raise the stride with the size, so that the networks' work stays about the same."""
    plain: dict[str, object]
    dense: dict[str, object]
    if hardware.gpus:
        stride = 2 if size > 256 else 1
        plain, dense = {"stride": stride}, {"stride": stride, "layers": 4}
        reason = "Two full-size U-Nets, whose results are averaged."
    else:
        stride = 4 if size > 128 else size // 64
        plain = {"channels": [32, 48, 64, 96], "stride": stride}
        dense = {"channels": [32, 64, 64, 96], "stride": stride}
        reason = "Two U-Nets that are small enough for a CPU, whose results are averaged."
    refinement = {"refine": True} if refine else {}
    models = [
        {"name": "unet", "kind": "unet", **plain},
        {"name": "db-unet", "kind": "db-unet", **dense, **refinement},
    ]
    if refine:
        reason += " The masks are of lungs, so a graph cut refines the outlines."
    return [
        Choice("segmentation.models", models, reason),
        Choice("segmentation.ensemble", {"members": ["unet", "db-unet"], **refinement}),
    ]


def _choose_schedule(slices: int, hardware: Hardware) -> list[Choice]:
    batch, limits = (GPU_BATCH, (100, 1000)) if hardware.gpus else (CPU_BATCH, (30, 100))
    choices = choose_epoch_length(slices, PASSES_PER_EPOCH, batch, limits, hardware)
    if hardware.gpus:
        return [*choices, Choice("training.epochs", 30), Choice("training.patience", 8)]
    return [
        *choices,
        Choice("training.epochs", 10),
        Choice("training.warmupSteps", 30),
        Choice("training.learningRates", [0.008], "A high rate suits a short training."),
    ]
