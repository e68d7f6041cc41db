"""From a scan's own voxels, in any orientation, to a grid aligned with the world."""

from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from hilum.imaging.geometry import Floats, Grid
from hilum.imaging.limits import refuse_if_too_large
from hilum.imaging.prepared import AIR_HU
from hilum.imaging.volume import axes_of

FWHM_PER_SIGMA = 2.355


def world_bounds(image: sitk.Image) -> tuple[Floats, Floats]:
    corners = product(*[(-0.5, side - 0.5) for side in image.GetSize()])
    points = np.array([image.TransformContinuousIndexToPhysicalPoint(c) for c in corners])
    return points.min(axis=0), points.max(axis=0)


def unshear(image: sitk.Image) -> sitk.Image:
    """On an orthogonal grid that covers it and keeps its rows and the planes of its slices."""
    axes, steps_mm = np.linalg.qr(axes_of(image) * image.GetSpacing())
    signs = np.sign(np.diag(steps_mm))
    axes, steps_mm = axes * signs, steps_mm * signs[:, None]
    spacing_mm = np.diag(steps_mm)
    corners = np.array(list(product(*[(0, side - 1) for side in image.GetSize()])))
    places = (corners @ steps_mm.T / spacing_mm).round(2)
    first, last = np.floor(places.min(axis=0)), np.ceil(places.max(axis=0))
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


def blur_to(image: sitk.Image, spacing_mm: Floats) -> sitk.Image:
    """Blur finer axes to the new voxel size, so that noise averages out and does not alias."""
    wanted_mm = np.abs(axes_of(image)).T @ spacing_mm
    missing = np.maximum(wanted_mm**2 - np.square(image.GetSpacing()), 0)
    blurred: sitk.Image = sitk.DiscreteGaussian(image, (missing / FWHM_PER_SIGMA**2).tolist())
    return blurred


def resample(image: sitk.Image, grid: Grid) -> NDArray[np.int16]:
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
