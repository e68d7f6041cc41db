"""Writes diffusion series of made-up brains, to run jobs/classification-glioma-dti.yaml on.

    python -m benchmarks.diffusion_phantoms FOLDER

Each has one lesion. Diffusion in it is lower, on average, in one class, and the classes overlap.
A score on these shows that the flow works, and says nothing about patients.
"""

import sys
from pathlib import Path

import nibabel
import numpy as np

from tests.support.images import diffusion_signal, gradients, write_series

PATIENTS = 80
SHAPE = (48, 48, 10)
AFFINE = np.diag([4.0, 4, 8, 1])
LESION_DIFFUSIVITY = {"recurrence": 1.0e-3, "pseudo-progression": 1.5e-3}  # mm²/s
SPREAD = 0.15e-3
NOISE = 25  # against 1000 without diffusion weighting


def phantom(rng, label):
    """A series with Rician noise, and its lesion mask. White matter runs in rings."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")
    depth = np.sqrt(x**2 / 0.6 + y**2 / 0.8 + z**2 / 2) * rng.uniform(0.95, 1.1)
    fibres = np.stack([-y, x, 0 * z], axis=-1) / np.hypot(x, y)[..., None]
    white = 4e-4 * np.eye(3) + 1.1e-3 * fibres[..., None] * fibres[..., None, :]
    tensors = np.where((depth < 0.8)[..., None, None], white, 8e-4 * np.eye(3))
    tensors[depth < 0.15] = 3e-3 * np.eye(3)

    angle, radius = rng.uniform(0, 2 * np.pi), rng.uniform(0.15, 0.25)
    centre = 0.45 * np.cos(angle), 0.45 * np.sin(angle)
    lesion = (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + z**2 / 5 < radius**2
    tensors[lesion] = rng.normal(LESION_DIFFUSIVITY[label], SPREAD) * np.eye(3)
    signal = diffusion_signal(tensors, *gradients()) * (depth < 1)[..., None]
    real, imaginary = rng.normal(0, NOISE, (2, *signal.shape))
    return np.hypot(signal + real, imaginary), lesion.astype(np.uint8)


folder, rng, rows = Path(sys.argv[1]), np.random.default_rng(0), ["image,label,patient,mask"]
for number in range(PATIENTS):
    label, patient = list(LESION_DIFFUSIVITY)[number % 2], f"phantom{number}"
    signal, lesion = phantom(rng, label)
    write_series(folder / patient / "dwi", signal, *gradients(), AFFINE)
    nibabel.save(nibabel.Nifti1Image(lesion, AFFINE), folder / patient / "lesion.nii.gz")
    rows.append(f"{patient}/dwi.nii.gz,{label},{patient},{patient}/lesion.nii.gz")
(folder / "labels.csv").write_text("\n".join(rows) + "\n")
