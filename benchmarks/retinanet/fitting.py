"""Training the small RetinaNet for a given CPU time, and searching scans with it."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.retinanet.patches import batches, scaled
from hilum.imaging.geometry import Marks

WARMUP_SHARE = 0.04
EPOCHS = 5


@dataclass(frozen=True)
class Recipe:
    spacing_mm: tuple = (0.9, 0.9, 1.5)
    patch_voxels: tuple = (40, 40, 20)
    stem_stride: tuple = (2, 2, 1)
    channels: int = 16
    head_channels: int = 32
    anchors_mm: tuple = (5, 9, 16)
    loss: str = "focal"  # or the tutorial's cross-entropy on "hard-negatives"
    box_weight: float = 2
    nodule_share: float = 0.6
    batch_size: int = 8
    learning_rate: float = 0.005


def epochs_of_training(detector, scans, recipe, cpu_seconds, seed):
    """Pauses at the end of each of `EPOCHS` equal parts of the time, which goes on meanwhile.

    The rate warms up and then falls along a cosine, by the share of the time that is spent.
    """
    optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.05, fused=True)
    detector.train()
    began, losses, epoch = time.process_time(), [], 1
    for step, (images, targets) in enumerate(batches(scans, recipe, np.random.default_rng(seed))):
        spent = (time.process_time() - began) / cpu_seconds
        if spent >= epoch / EPOCHS and losses:
            print(f"{spent:4.0%}  step {step}  losses {np.mean(losses, 0).round(4)}", flush=True)
            yield
            if spent >= 1:
                return
            detector.train()
            losses, epoch = [], epoch + 1
        share = min(spent / WARMUP_SHARE, (1 + math.cos(math.pi * spent)) / 2)
        optimizer.param_groups[0]["lr"] = recipe.learning_rate * share
        class_loss, box_loss = detector(images, targets).values()
        optimizer.zero_grad()
        (class_loss + recipe.box_weight * box_loss).backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), 5)
        optimizer.step()
        losses.append([class_loss.item(), box_loss.item()])


@torch.inference_mode()
def search(detector, scan):
    """In one window, as the tutorial does where a scan fits. Marks outside the lungs go."""
    (found,) = detector.eval()([scaled(np.array(scan.hu))[None]])
    low_mm, high_mm = (
        found["boxes"].double().numpy().reshape(-1, 2, 3).swapaxes(0, 1) * scan.grid.spacing_mm
    )
    marks = Marks(
        scan.grid.corner_mm + (low_mm + high_mm) / 2,
        (high_mm - low_mm).mean(axis=1),
        found["labels_scores"].double().numpy(),
    )
    return marks[scan.region.contains(marks.centres_mm)]
