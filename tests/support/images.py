"""Small labelled images and diffusion series whose truth is known."""

import nibabel
import numpy as np
from PIL import Image

from hilum.formats.writers import OutputCase
from hilum.tasks.segmentation.data import get_file_grid
from hilum.tasks.segmentation.label_values import LabelValue
from hilum.tasks.segmentation.outputs import MaskWriter
from hilum.tasks.segmentation.prediction import PredictedMask

SIDE = 48
TINY_CLASSIFIERS = [
    "detection=null",
    "split={}",
    "classification.preprocessing.sizePixels=48",
    "classification.models=[{name: a, backbone: test_resnet, weights: random}]",
    "classification.ensemble.samples=200",
    "training={epochs: 1, stepsPerEpoch: 60, warmupSteps: 5, learningRates: [0.005]}",
]


def planted(rng, has_lesion):
    """Every image has bright squares. Only the lesion is striped."""
    image, mask = rng.normal(60, 10, (SIDE, SIDE)), np.zeros((SIDE, SIDE), np.uint8)
    for number, cell in enumerate(rng.permutation(9)[:4]):
        top, left = np.multiply(divmod(cell, 3), 16) + rng.integers(0, 4, 2)
        square = np.s_[top : top + 12, left : left + 12]
        image[square] = 220
        if has_lesion and number == 0:
            image[square], mask[square] = np.tile([170, 170, 70, 70], 3), 255
    return image.clip(0, 255).astype(np.uint8), mask


def chest_picture(rng, has_lesion=False, air=50):
    """A slice of 64 pixels in a lung window. Patients differ in build and in their lungs' grey."""
    y, x = (np.indices((64, 64)) - 31.5) / rng.uniform(0.9, 1)
    body, lungs = np.hypot(x / 29, y / 23) < 1, np.hypot((abs(x) - 13) / 10, y / 16) < 1
    image = np.where(lungs, rng.uniform(50, 70), 230) + rng.normal(0, 4, x.shape)
    if has_lesion:
        across, down = rng.choice([-13, 13]), rng.uniform(-8, 8)
        image[np.hypot(x - across, y - down) < 4.5] = 170
    return np.where(body, image, air).clip(0, 255).astype(np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_planted(folder, patients=40):
    rng, rows = np.random.default_rng(0), ["image,label,patient,mask"]
    for number in range(patients):
        for pixels, name in zip(planted(rng, number % 2), ("images", "masks"), strict=True):
            save(folder / name / f"{number}.png", pixels)
        label = ("clear", "<lesion>")[number % 2]
        rows.append(f"images/{number}.png,{label},p{number},masks/{number}.png")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def gradients(count=20):
    directions = np.random.default_rng(0).normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.r_[0, np.full(count, 1000.0)], np.r_[np.zeros((1, 3)), directions]


def diffusion_signal(tensors, b_values, directions):
    """The Stejskal-Tanner equation, for tensors (..., 3, 3) in mm²/s."""
    return 1000 * np.exp(
        -b_values * np.einsum("mi,...ij,mj->...m", directions, tensors, directions)
    )


def write_series(stem, signal, b_values, directions, affine=None):
    stem.parent.mkdir(parents=True, exist_ok=True)
    affine = np.diag([2.0, 2, 2, 1]) if affine is None else affine
    paths = [stem.with_suffix(suffix) for suffix in (".nii.gz", ".bval", ".bvec")]
    nibabel.save(nibabel.Nifti1Image(signal.astype(np.float32), affine), paths[0])
    np.savetxt(paths[1], b_values[None])
    np.savetxt(paths[2], directions.T)
    return paths


def write_predicted_mask(path, labels, opened):
    """Write labels on an opened image's grid, as `hilum predict` does."""
    values = [LabelValue(str(value), value, value) for value in range(1, int(labels.max()) + 1)]
    case = OutputCase("", "", path.name, None, None)
    MaskWriter().write(
        path.parent, case, PredictedMask(labels.astype(np.uint8), values, get_file_grid(opened))
    )
