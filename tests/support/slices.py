"""A table with a row for each slice, of tiny generated pictures."""

import numpy as np
from PIL import Image

# What the released classification spec needs to run on such a table.
SLICE_SETTINGS = [
    "classification.models=[{name: resnet, backbone: test_resnet, weights: random}]",
    "split={}",
]


def write_slice_table(folder, rows, side=8, per_patient=10):
    """The slices numbered `rows`. A slice is the same in any table that has it."""
    lines = ["image,label,patient"]
    for row in rows:
        patient = row // per_patient
        if not (file := folder / f"p{patient:06d}/{row:07d}.png").exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(row).integers(0, 255, (side, side), np.uint8)
            Image.fromarray(pixels).save(file, compress_level=1)
        lines.append(f"{file.relative_to(folder)},{'ab'[patient % 2]},p{patient}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder
