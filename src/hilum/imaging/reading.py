"""The one way in for CT, shared by preprocessing and prediction."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from hilum.errors import RefusalError
from hilum.imaging.dicom import read_series
from hilum.imaging.files import clamp_to_hu, read_file, scan_suffix

PLAUSIBLE_EXTENT_MM = (5, 2500)


def read_ct(paths: Sequence[Path]) -> tuple[sitk.Image, list[str]]:
    """A scan in Hounsfield units and LPS order, and notes. The first path tells the format."""
    image, notes = (
        (clamp_to_hu(read_file(paths[0])), []) if scan_suffix(paths[0].name) else read_series(paths)
    )

    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
    if not (
        extent_mm.min() >= PLAUSIBLE_EXTENT_MM[0] and extent_mm.max() <= PLAUSIBLE_EXTENT_MM[1]
    ):
        sides = " × ".join(f"{side:.4g}" for side in extent_mm)
        raise RefusalError(f"it measures {sides} mm, which no chest does; check its spacing")
    hu = sitk.GetArrayViewFromImage(image)
    lowest, highest = hu.min(), hu.max()
    if not (lowest < -700 and highest > -200):
        raise RefusalError(
            f"its values run from {lowest:.4g} to {highest:.4g}, so they are not Hounsfield units "
            "with air near -1000; export it without windowing or normalising"
        )
    return sitk.DICOMOrient(image, "LPS"), notes
