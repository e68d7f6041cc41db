"""Counts how many strange pictures a classifier leaves without a label.

    python -m benchmarks.unfamiliar_inputs MODEL PICTURES

PICTURES is a folder of another kind of image than the model knows. A grey model would refuse colour
outright, so they are made grey, and tried again with their contrast stretched.
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageOps

import hilum

SIDE, COUNT = 128, 20

model, rng = hilum.load_model(sys.argv[1]), np.random.default_rng(0)
greys = [Image.open(file).convert("L") for file in sorted(Path(sys.argv[2]).rglob("*.png"))]
levels, ramp = np.linspace(0, 255, COUNT), np.linspace(0, 255, SIDE)
kinds = {
    "the pictures": greys,
    "the pictures, stretched": [ImageOps.autocontrast(grey, cutoff=2) for grey in greys],
    "blank": [np.full((SIDE, SIDE), level) for level in levels],
    "blank, with faint noise": [rng.normal(level, 3, (SIDE, SIDE)) for level in levels],
    "noise": [rng.normal(level, 60, (SIDE, SIDE)) for level in levels],
    "ramps and stripes": [np.tile(ramp * n % 256, (SIDE, 1)) for n in range(1, COUNT + 1)],
}
for kind, pictures in kinds.items():
    images = (sitk.GetImageFromArray(np.clip(one, 0, 255).astype(np.uint8)) for one in pictures)
    flagged = sum(model.predict(image).is_unfamiliar for image in images)
    print(f"{kind}: {flagged} of {len(pictures)} get no label", flush=True)
