"""DICOM series. The grid is built from each slice's own position, never from the file order."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from scipy import ndimage

from hilum.errors import RefusalError
from hilum.imaging.geometry import Floats, Indices
from hilum.imaging.hounsfield import clamp_to_hu
from hilum.imaging.io.dicom.frames import (
    Frame,
    Pixels,
    list_frames,
    read_frame_values,
    refuse_if_too_many,
)
from hilum.imaging.io.dicom.headers import read_free_text
from hilum.imaging.io.dicom.layouts import compute_normal
from hilum.imaging.io.dicom.quiet import quiet_pydicom
from hilum.imaging.io.dicom.strays import drop_stray_frames
from hilum.imaging.io.dicom.tags import (
    LARGEST_GAP_MM,
    POSITION_TOLERANCE_MM,
    parse_number,
    read_text,
)
from hilum.imaging.io.limits import refuse_if_too_large
from hilum.imaging.prepared import AIR_HU
from hilum.imaging.slice_numbers import SliceNumbers
from hilum.imaging.volume import Volume, orthogonalise

AT_ONE_POSITION = "several of its images lie at one position; export one acquisition"


@quiet_pydicom()  # once for all files, as turning it on and off is slow
def read_series(paths: Sequence[Path]) -> Volume:
    """Read a series in HU on an even, orthogonal grid, with notes on any corrections."""
    files, frames, notes = _list_stack(paths)
    layout = frames[0].layout
    axes = orthogonalise(np.array([layout[:3], layout[3:6], compute_normal(layout)]))

    positions_mm, slice_numbers = _find_slice_positions(
        np.array([f.position_mm for f in frames]), axes[2]
    )
    offsets_mm = (positions_mm - positions_mm[0]) @ axes.T
    depths_mm, pixel_mm = offsets_mm[:, 2], layout[6:8]
    even_mm = _space_evenly(depths_mm)
    size = layout[8:] + np.ptp(offsets_mm[:, :2], axis=0) / pixel_mm
    refuse_if_too_large([*size, max(len(even_mm), len(depths_mm))])

    pixels = _stack_frames(files, dict(zip(frames, slice_numbers, strict=True)))
    other_unit = next((frame.other_unit for frame in frames if frame.other_unit), None)
    if not other_unit:
        notes += clamp_to_hu(pixels)
    corner_mm = np.zeros(2)
    if np.abs(offsets_mm[:, :2]).max() > POSITION_TOLERANCE_MM:
        corner_mm = offsets_mm[:, :2].min(axis=0)
        pixels = _unshear(pixels, (offsets_mm[:, :2] - corner_mm) / pixel_mm)
        notes.append("The slices are sheared, as by gantry tilt, and were moved into line.")
    if not _depths_match(even_mm, depths_mm):
        pixels = _interpolate(pixels, np.interp(even_mm, depths_mm, range(len(depths_mm))))
        notes.append(
            f"Slices are uneven, up to {np.diff(depths_mm).max():.3g} mm apart, and interpolated."
        )

    image = sitk.GetImageFromArray(pixels, isVector=False)
    image.SetOrigin((positions_mm[0] + corner_mm @ axes[:2]).tolist())
    image.SetSpacing([*pixel_mm, even_mm[1]])
    image.SetDirection(axes.T.ravel().tolist())
    thickness_mm = max(np.diff(depths_mm).max().round(3), *(f.thickness_mm for f in frames))
    volume = Volume(image, notes, other_unit, thickness_mm=thickness_mm)
    volume.slice_numbers = _number_slices(_order_slices(frames))
    volume.description = _describe(frames[0].header)
    date = re.fullmatch(r"(\d{4})\D?(\d\d)\D?(\d\d)", read_text(frames[0].header, "StudyDate"))
    volume.study_date = "-".join(date.groups()) if date else ""
    return volume


def list_slices(paths: Sequence[Path]) -> list[Frame]:
    """Return the images that `read_series` stacks, in its order, from their headers alone."""
    return _order_slices(_list_stack(paths)[1])


def _list_stack(paths: Sequence[Path]) -> tuple[list[list[Frame]], list[Frame], list[str]]:
    """Return the images of each file, those that belong to the stack, and notes on the others."""
    refuse_if_too_many(len(paths))
    files = [list_frames(path) for path in paths]
    frames = [frame for file in files for frame in file]
    refuse_if_too_many(len(frames))
    return files, *drop_stray_frames(frames)


def _order_slices(frames: list[Frame]) -> list[Frame]:
    """Return one image for each position."""
    positions_mm = np.array([frame.position_mm for frame in frames])
    _, places = _find_slice_positions(positions_mm, compute_normal(frames[0].layout))
    return [frames[first] for first in np.unique(places, return_index=True)[1]]


def _describe(header: Dataset) -> str:
    number = int(parse_number(read_text(header, "SeriesNumber")))
    return f"{f'#{number}' if number else ''} {read_free_text(header, 'SeriesDescription')}".strip()


def _number_slices(slices: list[Frame]) -> SliceNumbers:
    """Number the slices by InstanceNumber, or else by frame, or else by position."""
    instances = [int(parse_number(read_text(one.header, "InstanceNumber"))) for one in slices]
    choices = (instances, [one.number for one in slices], list(range(1, len(slices) + 1)))
    normal = compute_normal(slices[0].layout)
    depths_mm = np.array([one.position_mm for one in slices]) @ normal
    return SliceNumbers(normal, depths_mm, next(c for c in choices if len(set(c)) == len(slices)))


def _find_slice_positions(positions_mm: Floats, normal: Floats) -> tuple[Floats, Indices]:
    """Return the distinct positions in order, and each frame's index among them."""
    order = np.argsort(positions_mm @ normal, kind="stable")
    is_new = np.diff(positions_mm[order] @ normal, prepend=-np.inf) > POSITION_TOLERANCE_MM
    distinct_mm = positions_mm[order[is_new]]
    numbers = (is_new.cumsum() - 1)[np.argsort(order)]
    if len(positions_mm) == 1:
        raise RefusalError("it has only one slice; give the folder of the whole series")
    if len(distinct_mm) == 1:
        raise RefusalError(
            f"all its {len(positions_mm)} images lie at one position; export the whole series"
        )
    if np.abs(distinct_mm[numbers] - positions_mm).max() > POSITION_TOLERANCE_MM:
        raise RefusalError(AT_ONE_POSITION)
    return distinct_mm, numbers


def _space_evenly(depths_mm: Floats) -> Floats:
    gaps_mm = np.diff(depths_mm)
    if gaps_mm.max() > LARGEST_GAP_MM:
        raise RefusalError(
            f"it has a gap of {gaps_mm.max():.1f} mm, and at most {LARGEST_GAP_MM} mm is "
            "interpolated; export the missing slices"
        )
    even_mm = np.linspace(0, depths_mm[-1], len(depths_mm))
    if _depths_match(even_mm, depths_mm):
        return even_mm
    # The step of the thinner slices, so that their detail is kept, but not that of a stray pair.
    thin_mm = np.quantile(gaps_mm, 0.25, method="lower")
    step_mm = max(gaps_mm[np.abs(gaps_mm / thin_mm - 1) < 0.25].mean(), gaps_mm.mean() / 4)
    return np.linspace(0, depths_mm[-1], round(depths_mm[-1] / step_mm) + 1)


def _depths_match(even_mm: Floats, depths_mm: Floats) -> bool:
    return len(even_mm) == len(depths_mm) and np.allclose(
        even_mm, depths_mm, rtol=0, atol=POSITION_TOLERANCE_MM
    )


def _stack_frames(files: list[list[Frame]], slice_numbers: dict[Frame, int]) -> Pixels:
    """Read the frames into one array. An image exported twice is one slice, whatever its ids."""
    columns, rows = next(iter(slice_numbers)).layout[8:].astype(int)
    pixels = np.empty((max(slice_numbers.values()) + 1, rows, columns), np.float32)
    filled = set[int]()
    for frames in files:
        if slice_numbers.keys().isdisjoint(frames):
            continue
        for frame, values in zip(frames, read_frame_values(frames), strict=True):
            if (number := slice_numbers.get(frame)) is None:
                continue
            if number in filled and not np.array_equal(pixels[number], values):
                raise RefusalError(AT_ONE_POSITION)
            pixels[number] = values
            filled.add(number)
    return pixels


def _unshear(pixels: Pixels, shifts_xy: Floats) -> Pixels:
    more_x, more_y = np.ceil(shifts_xy.max(axis=0).round(2)).astype(int)
    padded = np.pad(pixels, [(0, 0), (0, more_y), (0, more_x)], constant_values=AIR_HU)
    for plane, shift in zip(padded, shifts_xy, strict=True):
        plane[:] = ndimage.shift(plane, shift[::-1], order=1, mode="grid-constant", cval=AIR_HU)
    return padded


def _interpolate(pixels: Pixels, indices: Floats) -> Pixels:
    result = np.empty((len(indices), *pixels.shape[1:]), np.float32)
    for plane, index in zip(result, indices, strict=True):
        below = min(int(index), len(pixels) - 2)
        plane[:] = pixels[below] + (index - below) * (pixels[below + 1] - pixels[below])
    return result
