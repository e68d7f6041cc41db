"""Resampling a scan, in any orientation, to a grid aligned with the world's axes."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from hilum.imaging import separable
from hilum.imaging.geometry import Floats, Grid
from hilum.imaging.io.limits import refuse_if_too_large
from hilum.imaging.prepared import AIR_HU
from hilum.imaging.volume import get_axes

FWHM_PER_SIGMA = 2.355
WIDEST_KERNEL = 40  # voxels to each side, more than ITK allows


def compute_world_bounds(image: sitk.Image) -> tuple[Floats, Floats]:
    corners = product(*[(-0.5, side - 0.5) for side in image.GetSize()])
    points = np.array([image.TransformContinuousIndexToPhysicalPoint(c) for c in corners])
    return points.min(axis=0), points.max(axis=0)


def unshear(image: sitk.Image) -> sitk.Image:
    """Resample onto an orthogonal grid that covers the image and keeps its rows and planes."""
    axes, steps_mm = np.linalg.qr(get_axes(image) * image.GetSpacing())
    signs = np.sign(np.diag(steps_mm))
    axes, steps_mm = axes * signs, steps_mm * signs[:, None]
    spacing_mm = np.diag(steps_mm)
    corners = np.array(list(product(*[(0, side - 1) for side in image.GetSize()])))
    indices = (corners @ steps_mm.T / spacing_mm).round(2)
    first, last = np.floor(indices.min(axis=0)), np.ceil(indices.max(axis=0))
    refuse_if_too_large(last - first + 1)
    resampled: sitk.Image = sitk.Resample(
        image,
        size=(last - first + 1).astype(int).tolist(),
        outputOrigin=(image.GetOrigin() + axes @ (first * spacing_mm)).tolist(),
        outputSpacing=spacing_mm.tolist(),
        outputDirection=axes.ravel().tolist(),
        defaultPixelValue=AIR_HU,
    )
    return resampled


def make_resampler(image: sitk.Image, spacing_mm: Floats) -> Callable[[Grid], NDArray[np.int16]]:
    """Return a function that resamples the image to a grid.

    Finer axes are blurred to `spacing_mm`, so that noise averages out and does not alias.
    """
    wanted_mm = np.abs(get_axes(image)).T @ spacing_mm
    variances_mm2 = np.maximum(wanted_mm**2 - np.square(image.GetSpacing()), 0) / FWHM_PER_SIGMA**2
    if np.allclose(get_axes(image), np.eye(3), rtol=0, atol=1e-7):
        kernels = [
            _gaussian(variance) for variance in variances_mm2 / np.square(image.GetSpacing())
        ]
        return partial(_resample_aligned, image, kernels)
    return partial(sample_grid, sitk.DiscreteGaussian(image, variances_mm2.tolist()))


def _gaussian(variance: float) -> Floats:
    """Return ITK's own kernel, so that aligned and oblique scans are blurred alike."""
    impulse = sitk.GetImageFromArray(np.eye(1, 2 * WIDEST_KERNEL + 1, WIDEST_KERNEL))
    (response,) = sitk.GetArrayFromImage(sitk.DiscreteGaussian(impulse, [variance, 0]))
    return np.asarray(np.trim_zeros(response))


def _resample_aligned(image: sitk.Image, kernels: list[Floats], grid: Grid) -> NDArray[np.int16]:
    refuse_if_too_large(grid.shape.tolist())
    centres_mm = grid.to_world(np.arange(grid.shape.max())[:, None])
    indices = ((centres_mm - image.GetOrigin()) / image.GetSpacing()).T
    along_axes = [axis[:count] for axis, count in zip(indices, grid.shape, strict=True)]
    return separable.resample_separably(sitk.GetArrayViewFromImage(image), along_axes, kernels)


def sample_grid(image: sitk.Image, grid: Grid) -> NDArray[np.int16]:
    """Interpolate the image at each voxel of a grid, with no blur."""
    refuse_if_too_large(grid.shape.tolist())
    resampled = sitk.Resample(
        image,
        size=grid.shape.tolist(),
        interpolator=sitk.sitkLinear,
        outputOrigin=(grid.corner_mm + grid.spacing_mm / 2).tolist(),
        outputSpacing=grid.spacing_mm.tolist(),
        outputDirection=np.eye(3).ravel().tolist(),
        defaultPixelValue=AIR_HU,
        outputPixelType=sitk.sitkFloat32,
    )
    return np.asarray(np.rint(sitk.GetArrayViewFromImage(resampled).T), dtype=np.int16, order="C")
