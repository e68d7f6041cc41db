"""The segment step: score every method on a fold's test scans, each on the scan's own grid."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from hilum.errors import RefusalError
from hilum.imaging.intensities import BONE_HU
from hilum.imaging.lungs.graph_cut import METHODS
from hilum.imaging.prepared import AIR_HU
from hilum.imaging.stacks import Labels, Stack
from hilum.scoring.outlines import compare_masks
from hilum.scoring.overlap import mean_dice
from hilum.spec.models import ENSEMBLE
from hilum.spec.segmentation import Segmentation, refined_name
from hilum.tasks.segmentation import files
from hilum.tasks.segmentation.card import SegmentationCard
from hilum.tasks.segmentation.inference import find_worst_slice, load_unets
from hilum.tasks.segmentation.lung_labels import is_lung_mask
from hilum.tasks.segmentation.nn.masks import (
    pick_likeliest_labels,
    predict_probabilities,
    refine_labels,
)
from hilum.tasks.segmentation.nn.network import UNet
from hilum.telemetry import log_progress
from hilum.training.devices import require_device
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans
from hilum.worker.trained import load_best_bundle

MASKS_EXAMINED = 12


def segment(context: Context) -> None:
    task, fold = context.spec.block(Segmentation), context.step.arguments["fold"]
    device, scans = require_device(context.spec.resources.device), PreparedScans(context)
    networks = {
        model.name: load_unets(
            load_best_bundle(context, model.name, fold).of(SegmentationCard), device
        )
        for model in task.models
    }
    baselines = task.baselines if task.baselines and _has_lung_masks(context) else []
    overlaps: files.Overlaps = defaultdict(dict)
    worst: list[tuple[float, str, int, Labels]] = []
    cases = scans.accepted(context.manifest.fold(fold).test)
    for done, case in enumerate(cases, 1):
        with scans.fetch_temporarily(case.id) as folder:
            stack, pixels = Stack.open(folder), np.load(folder / files.PIXELS_FILE)
            reference = np.load(folder / files.REFERENCE_FILE)["labels"]
        for method, predicted in _predict_masks(task, baselines, networks, stack, pixels):
            labels = compare_masks(predicted, reference, len(task.label_names), stack.spacing_mm)
            overlaps[method][case.id] = labels
            if method == task.final_name:
                worst.append(
                    (mean_dice(labels), case.id, *find_worst_slice(pixels, reference, predicted))
                )
                worst = sorted(worst)[: files.WORST_CASES]
        log_progress("segmenting", done, len(cases))

    (context.output / files.OVERLAPS_FILE).write_bytes(files.OVERLAPS.dump_json(overlaps))
    _, ids, numbers, planes = zip(*worst, strict=True) if worst else ([],) * 4
    np.savez_compressed(context.output / files.WORST_FILE, *planes, ids=ids, slices=numbers)
    context.publish()


def _has_lung_masks(context: Context) -> bool:
    """Tell whether the masks are of lungs, from a sample that is the same for every fold."""
    scans, votes = PreparedScans(context), []
    cases = scans.accepted([*context.manifest.cases])
    for case in cases[:: math.ceil(len(cases) / MASKS_EXAMINED)]:
        with scans.fetch_temporarily(case.id) as folder:
            pixels, labels = (np.load(folder / n) for n in (files.PIXELS_FILE, files.LABELS_FILE))
        if labels.any():
            votes.append(is_lung_mask(AIR_HU + pixels[:, 0] * (BONE_HU - AIR_HU), labels))
    return sum(votes) > len(votes) / 2


def _predict_masks(
    task: Segmentation,
    baselines: list[str],
    networks: dict[str, list[UNet]],
    stack: Stack,
    pixels: NDArray[np.float16],
) -> Iterator[tuple[str, Labels]]:
    for name in baselines:
        yield name, _baseline_mask(name, stack)
    probabilities = {name: predict_probabilities(own, pixels) for name, own in networks.items()}
    refining = {model.name: model.refine for model in task.models}
    if task.ensemble:
        probabilities[ENSEMBLE] = np.mean(
            [probabilities[name] for name in task.ensemble.members], axis=0
        )
        refining[ENSEMBLE] = task.ensemble.refine
    for name in probabilities:
        yield name, pick_likeliest_labels(probabilities[name], stack)
        if refining[name]:
            yield refined_name(name), refine_labels(probabilities[name], stack, task.preprocessing)


def _baseline_mask(name: str, stack: Stack) -> Labels:
    """Mask the lungs without a model. A scan that the method refuses counts as missed."""
    try:
        return METHODS[name](stack).clip(max=1)
    except RefusalError:
        return np.zeros(stack.shape, np.uint8)
