"""Diffusion tensor maps: fitted to a diffusion-weighted series, or read ready-made."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from hilum.errors import RefusalError
from hilum.imaging.geometry import Floats
from hilum.imaging.io.files import NIFTI_SUFFIXES, read_volume, scan_suffix
from hilum.imaging.io.nifti import read_nifti_series
from hilum.imaging.volume import Volume

GRADIENT_SUFFIXES = ("bval", "bvec", "bvals", "bvecs")
# What is white in each map. Free water diffuses at 3e-3 mm²/s.
HIGHEST = {"fa": 1.0, "md": 3.5e-3, "ad": 3.5e-3, "rd": 3.5e-3}
UNWEIGHTED_BELOW = 50  # s/mm²
STRONGEST_B = 30_000  # s/mm². In s/m², every value is a million times as large
LEAST_MD, MOST_MD = 1e-4, 5e-3  # mm²/s, as the median over all tissue
TISSUE_SHARE = 0.15  # of the brightest mean signal


def parse_map_name(file: str) -> str | None:
    """Return the map that a file holds, such as `fa` for dti_FA.nii.gz. FSL's L1 is `ad`."""
    stem = file.lower().removesuffix(scan_suffix(file) or "")
    match = re.search(r"(?:^|[\W_])(fa|md|ad|rd|l1)$", stem)
    return match[1].replace("l1", "ad") if match else None


def lacks_directions(bval: bytes, bvec: bytes) -> bool:
    """Tell whether gradient files are those of a trace or of unweighted images alone."""
    try:
        b_values, directions = (np.array(text.split(), float) for text in (bval, bvec))
    except ValueError:  # reading the series will say what is wrong
        return False
    is_unweighted = len(set(b_values)) == 1 and b_values[0] <= UNWEIGHTED_BELOW
    return is_unweighted or not directions.any()


def compute_tensor_maps(
    signal: NDArray[Any], b_values: Floats, directions: Floats
) -> dict[str, Floats]:
    """Fit FA, and diffusivities in mm²/s, to (x, y, z, measurements). They are 0 outside tissue."""
    from dipy.core.gradients import gradient_table  # slow to import
    from dipy.reconst.dti import TensorModel, design_matrix

    if not 2 * UNWEIGHTED_BELOW < b_values.max() <= STRONGEST_B:
        raise RefusalError(
            f"its highest b-value is {b_values.max():g}, and about 1000 is usual; write the bval "
            "file in s/mm² (1 ms/µm² and 1e9 s/m² are both 1000 s/mm²)"
        )
    # Philips adds the mean of the weighted volumes, with no direction. It is no measurement.
    measured = (b_values <= UNWEIGHTED_BELOW) | (directions != 0).any(axis=1)
    signal, b_values, directions = signal[..., measured], b_values[measured], directions[measured]
    weighted = b_values > UNWEIGHTED_BELOW
    if not weighted.any():
        raise RefusalError("its bvec file has no direction, as a trace has; give the whole series")
    lengths = np.linalg.norm(directions[weighted], axis=1)
    if not (np.abs(lengths - 1) < 0.01).all():
        raise RefusalError("its bvec file has weighted directions whose length is not 1; fix it")
    table = gradient_table(b_values, bvecs=np.nan_to_num(directions), b0_threshold=UNWEIGHTED_BELOW)
    if np.ptp(b_values) <= 2 * UNWEIGHTED_BELOW or np.linalg.matrix_rank(design_matrix(table)) < 7:
        raise RefusalError("a tensor needs six directions and two b-values, in s/mm²; check both")

    mean = signal.mean(axis=-1)
    tissue = ndimage.binary_fill_holes(mean > TISSUE_SHARE * np.percentile(mean, 99))
    fit = TensorModel(table).fit(signal, mask=tissue)
    if tissue.any() and not LEAST_MD <= (typical := np.median(fit.md[tissue])) <= MOST_MD:
        raise RefusalError(
            f"its mean diffusivity comes out at {typical:.2g} mm²/s, and tissue has about 0.001; "
            "check that the bval file is of this series, and in s/mm²"
        )
    return {name: getattr(fit, name) for name in HIGHEST}


def fit_maps(series: Path, gradient_files: Sequence[Path]) -> dict[str, sitk.Image]:
    if scan_suffix(series.name) not in NIFTI_SUFFIXES:
        raise RefusalError(f"{series.name} has gradient files, but is not a 4D NIfTI series")
    volumes, first = read_nifti_series(series)
    signal = np.nan_to_num(volumes.T, copy=False)
    if len(gradient_files) != 2:
        raise RefusalError("it has only one of its bval and bvec files; copy both")
    count = signal.shape[-1]
    b_values = _read_numbers(gradient_files[0]).ravel()
    directions = _read_numbers(gradient_files[1])
    directions = directions.T if len(directions) == 3 else directions
    if b_values.shape != (count,) or directions.shape != (count, 3) or not (b_values >= 0).all():
        raise RefusalError(
            f"it has {count} volumes, but {len(b_values)} b-values and {len(directions)} "
            "directions; use the bval and bvec files of this series"
        )
    # These maps do not change under rotation, so the frame of the directions does not matter.
    maps = compute_tensor_maps(signal, b_values, directions)
    return {name: _to_image(values.T, first.image) for name, values in maps.items()}


def read_precomputed_maps(paths: Mapping[str, Path]) -> dict[str, Volume]:
    """Read ready-made maps, and convert them to the units of `compute_tensor_maps`."""
    maps = {name: read_volume(path) for name, path in paths.items()}
    for name, volume in maps.items():
        values = np.nan_to_num(sitk.GetArrayFromImage(volume.image), posinf=0, neginf=0)
        typical = float(np.median(values[values > 0])) if (values > 0).any() else 0
        # Tools write m²/s, mm²/s, µm²/ms or µm²/s, and brain tissue tells which.
        units = [1.0] if name == "fa" else [1e6, 1.0, 1e-3, 1e-6]
        fitting = [unit for unit in units if 0.02 < typical * unit / HIGHEST[name] <= 1]
        if not fitting:
            raise RefusalError(
                f"{paths[name].name} has a median of {typical:.3g}, which is implausible for "
                f"{name.upper()}; check that it is the right map"
            )
        volume.image = _to_image(values * fitting[0], volume.image)
    return maps


def _read_numbers(path: Path) -> Floats:
    try:
        lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
        return np.loadtxt(lines, ndmin=2)
    except ValueError:
        raise RefusalError(f"{path.name} is not rows of plain numbers; export it again") from None


def _to_image(values: NDArray[Any], grid: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(values.astype(np.float32), isVector=False)
    image.CopyInformation(grid)
    return image
