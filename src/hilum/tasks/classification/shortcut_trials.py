"""Trying the fused model on test slices from which the anatomy is taken away."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray

from hilum.imaging.body import find_body, find_lungs, measure_tissue_grey
from hilum.imaging.geometry import Flags, Floats
from hilum.spec.classification import Classification
from hilum.tasks.classification.blanking import shows_chest
from hilum.tasks.classification.nn.fusion import FusedClassifier, Tap
from hilum.tasks.classification.nn.heads import KernelHead, pool_layers
from hilum.tasks.classification.nn.samples import BATCH_SIZE, LabelledSlice, as_images
from hilum.tasks.classification.pooling import Pooling, SliceResults
from hilum.tasks.classification.shortcuts import CORNERS, LUNGS, SHORTCUTS_FILE, WHOLE, Trials
from hilum.telemetry import log_progress
from hilum.training.validation import sample_evenly
from hilum.worker.channels import count_channels
from hilum.worker.context import Context

TRIED_SLICES = 300  # of all folds together


def choose_trial_slices(
    context: Context, slices: Sequence[LabelledSlice], probabilities: Floats, pooling: Pooling
) -> list[LabelledSlice]:
    """Choose test slices of each class. Of a whole scan, take the one with the most attention."""
    if pooling.by_scan:
        scans = [list(rows) for _, rows in groupby(range(len(slices)), lambda n: slices[n].scan)]
        attentions = [SliceResults(probabilities[rows], pooling).pool()[1] for rows in scans]
        slices = [slices[rows[own.argmax()]] for rows, own in zip(scans, attentions, strict=True)]
    limit = TRIED_SLICES // len(context.manifest.folds)
    return sample_evenly(slices, limit, group=lambda one: one.label)


def save_shortcut_trials(
    context: Context,
    head: KernelHead,
    taps: Sequence[Tap],
    slices: list[LabelledSlice],
    device: torch.device,
) -> None:
    """Classify the slices as they are, with only their corners, and without their lungs."""
    channels, settings = count_channels(context), context.spec.block(Classification)
    pixels = np.stack(
        [np.broadcast_to(p := one.pixels(), (channels, *p.shape[1:])) for one in slices]
    )
    versions = {WHOLE: pixels, CORNERS: keep_corners(pixels)}
    lungs = np.zeros_like(pixels[:, 0], bool)
    if not settings.preprocessing.lung_mask and shows_chest(pixels):
        versions[LUNGS], lungs = blank_lungs(pixels)

    model = FusedClassifier([(head, taps)], settings.augmentation.mirror)
    features, probabilities, heat = {}, {}, []
    for name, version in versions.items():
        found = []
        for batch in as_images(version, channels).split(BATCH_SIZE):
            reading = model.read(batch.to(device))
            found.append(pool_layers(reading.maps[0]))
            if name == WHOLE:
                heat.append(model.compute_heat(reading, reading.probabilities.argmax(dim=1)).cpu())
        features[name] = own = torch.cat(found)
        # Blanking moves all slices away from the training data, where the head would give them
        # one answer and so hide a shortcut. What they have in common is undone.
        moved_back = own - own.mean(dim=0) + features[WHOLE].mean(dim=0)
        probabilities[name] = head.compute_logits_from(moved_back).softmax(dim=1).cpu().numpy()
        log_progress("looking for shortcuts", len(probabilities), len(versions))
    labels, patients = [one.label for one in slices], [one.patient for one in slices]
    trials = Trials.measure(
        labels, patients, probabilities, versions, torch.cat(heat).numpy(), lungs
    )
    (context.output / SHORTCUTS_FILE).write_text(trials.model_dump_json(), encoding="utf-8")


def keep_corners(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Give each image the middle of another at random, which looks real where a blank would not."""
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, side) for side in pixels.shape[2:]))
    order = np.random.default_rng(0).permutation(len(pixels))
    donors = np.roll(order, 1)[np.argsort(order)]
    return np.where(np.hypot(rows, columns) <= 1, pixels[donors], pixels)


def blank_lungs(pixels: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], Flags]:
    """Return the images with soft tissue's grey in place of their lungs, and those lungs."""
    blanked, lungs = pixels.copy(), []
    for image in blanked:
        body = find_body(image[0])
        lungs.append(find_lungs(image[0], body))
        image[:, lungs[-1]] = measure_tissue_grey(image[0], body)
    return blanked, np.array(lungs)
