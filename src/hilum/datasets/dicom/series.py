"""Sorting DICOM files into scans: one for each SeriesInstanceUID, unless it is shared or blank."""

import hashlib
import json
import posixpath
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hilum.datasets.dicom.acquisitions import split_acquisitions
from hilum.datasets.dicom.slice_files import (
    Files,
    SliceFile,
    compute_depths,
    drop_duplicates,
    find_main_stack,
    find_stacks,
    group_files,
    has_depth,
    list_positions,
)
from hilum.datasets.patient_ids import canonical_id
from hilum.imaging.coverage import Box, Coverage
from hilum.imaging.io.dicom.headers import CAPTURE, Header
from hilum.imaging.io.dicom.layouts import compute_normal, is_evenly_spaced
from hilum.imaging.io.dicom.tags import LARGEST_GAP_MM, POSITION_TOLERANCE_MM
from hilum.imaging.series_traits import SeriesTraits

Trait = Callable[[SliceFile], Hashable]

OUT_OF_LINE_MM = 0.5


@dataclass
class Series:
    id: str
    keys: list[str]
    header: Header  # of its first file
    coverage: Coverage | None  # if it is CT
    traits: SeriesTraits


def _patient(file: SliceFile) -> str:
    return canonical_id(file.header.patient)


def _folder(file: SliceFile) -> str:
    return posixpath.dirname(file.key)


TRAITS: tuple[Trait, ...] = (
    _patient,
    lambda file: file.header.study,
    lambda file: file.header.person,
    lambda file: file.header.frame,
    lambda file: file.header.series_number,
    _folder,
)


def sort_into_series(headers: Mapping[str, Header]) -> list[Series]:
    by_id: dict[str, Series] = {}
    for uid, files in _group_by_uid(headers).items():
        parts = _split_into_scans(files)
        for part in parts:
            scan = uid if uid and len(parts) == 1 else f"{uid or 'series'}-{_make_series_id(part)}"
            series = by_id.setdefault(
                scan, Series(scan, [], part[0].header, _compute_coverage(part), _find_traits(part))
            )
            series.keys += [file.key for file in part]
    return list(by_id.values())


def find_keys_needing_pixels(headers: Mapping[str, Header]) -> list[str]:
    """Return the files whose unread pixels may tell copies apart, or enter a scan's id."""
    keys = []
    for uid, files in _group_by_uid(headers).items():
        placed = [file for file in files if file.header.placement]
        if unread := [file.key for file in placed if not file.placement.pixels]:
            has_twins = len({tuple(file.placement.ends_mm) for file in placed}) < len(placed)
            if not uid or has_twins or len(_split_into_scans(files)) > 1:
                keys += unread
    return keys


def _group_by_uid(headers: Mapping[str, Header]) -> dict[str, Files]:
    slices = (SliceFile(key, header) for key, header in headers.items() if header.role == "slice")
    return group_files(slices, lambda file: file.header.series)


def _split_into_scans(files: Files) -> list[Files]:
    parts = [files]
    for trait in TRAITS:
        parts = [own for part in parts for own in _split_by(trait, part)]
    parts = [own for part in parts for own in split_acquisitions(_drop_screenshots(part))]
    return _join_copies([part for part in parts if part])


def _split_by(trait: Trait, files: Files) -> list[Files]:
    """Split the files where they differ in `trait`, unless they are one stack all the same.

    Some anonymisers give each file a study of its own, and some archives a folder.
    """
    groups = group_files(files, trait)
    if len(groups) == 1:
        return [files]
    stacks = {value: find_main_stack(group) for value, group in groups.items()}
    with_depth = [value for value, stack in stacks.items() if has_depth(stack)]
    if trait is _patient and len(set(with_depth) - {""}) > 1:
        return list(groups.values())
    has_uid = bool(files[0].header.series)
    if has_uid and len(with_depth) < 2:
        return [files]
    placed = sorted(filter(None, stacks.values()), key=len, reverse=True)
    if placed and _form_one_stack(placed, trait, has_uid=has_uid):
        return [files]
    return list(groups.values())


def _form_one_stack(stacks: list[Files], trait: Trait, *, has_uid: bool) -> bool:
    """Tell whether groups that differ in `trait` fit together as one stack of slices."""
    whole, *other_layouts = find_stacks([file for stack in stacks for file in stack])
    if any(map(has_depth, other_layouts)):
        return False
    whole = drop_duplicates(whole)
    if not has_depth(whole):
        return len(whole) == 1
    axis, depths_mm = compute_normal(whole[0].layout), compute_depths(whole)
    whole.sort(key=lambda file: float(axis @ file.placement.ends_mm[0]))
    gaps_mm = np.diff(depths_mm)
    if gaps_mm.min() <= POSITION_TOLERANCE_MM or not _are_in_line(whole):
        return False
    if gaps_mm.max() > LARGEST_GAP_MM and not has_uid:
        return False
    values = [trait(file) for file in whole]
    runs = 1 + sum(one != other for one, other in pairwise(values))
    if runs == len(set(values)):
        return True
    # Files may be spread over folders in any order, but their instance numbers are then unique.
    numbers = [file.placement.number for file in whole if file.placement.number or not has_uid]
    return trait is _folder and len(set(numbers)) == len(numbers)


def _are_in_line(ordered: Files) -> bool:
    offsets_mm = list_positions(ordered) - ordered[0].placement.ends_mm[0]
    direction = offsets_mm[-1] / np.linalg.norm(offsets_mm[-1])
    return bool(np.linalg.norm(np.cross(offsets_mm, direction), axis=1).max() < OUT_OF_LINE_MM)


def _drop_screenshots(files: Files) -> Files:
    """Drop secondary captures, unless they are slices of the stack at positions of their own."""
    if not any(file.header.kind == CAPTURE for file in files):
        return files
    proper = [file for file in files if file.header.kind != CAPTURE]
    stack = find_main_stack(files)
    if not proper:
        return files if has_depth(stack) else []
    slices = set(stack) if has_depth(stack) and is_evenly_spaced(compute_depths(stack)) else set()
    return [file for file in files if file.header.kind != CAPTURE or file in slices]


def _join_copies(parts: list[Files]) -> list[Files]:
    """Join the parts that hold the very same images, as when exported under two pseudonyms."""
    if len(parts) < 2:
        return parts
    joined: dict[Hashable, Files] = {}
    for number, part in enumerate(parts):
        placements = (file.placement for file in find_main_stack(part))
        images = frozenset((*one.ends_mm, one.instance, one.pixels) for one in placements)
        joined.setdefault(images or number, []).extend(part)
    return list(joined.values())


def _make_series_id(files: Files) -> str:
    """Make an id from a scan's lowest slice, so that neither its path nor other scans change it."""
    if stack := find_main_stack(files):
        axis = compute_normal(stack[0].layout)
        lowest = min(stack, key=lambda file: float(axis @ file.placement.ends_mm[0]))
        placed = lowest.placement
        metadata = [
            lowest.header.study,
            _patient(lowest),
            placed.ends_mm,
            placed.instance,
            placed.pixels,
        ]
    else:
        metadata = [min(file.key for file in files)]
    return hashlib.sha256(json.dumps(metadata).encode()).hexdigest()[:12]


def _compute_coverage(files: Files) -> Coverage | None:
    header, stack = files[0].header, find_main_stack(files)
    if not stack:
        return Coverage(header.series, header.frame, header.day) if header.is_ct else None
    first = stack[0].placement
    layout = np.array(first.layout)
    axes = np.array([layout[:3], layout[3:6], compute_normal(layout)])
    diagonal_mm = (layout[6:8] * (layout[8:] - 1)) @ axes[:2]
    corners_mm = list_positions(stack)
    step_mm = np.ptp(compute_depths(stack)) / max(len(corners_mm) - 1, 1)
    return Coverage(
        header.series,
        stack[0].header.frame,
        header.day,
        start_s=min(file.placement.time_s for file in stack),
        acquisition=min(file.placement.acquisition for file in stack),
        kernel=first.kernel,
        thickness_mm=first.thickness_mm,
        is_derived=first.is_derived,
        box=Box.around(np.vstack([corners_mm, corners_mm + diagonal_mm]), axes, step_mm / 2),
    )


def _find_traits(files: Files) -> SeriesTraits:
    stack = find_main_stack(files)
    header = (stack or files)[0].header
    traits = SeriesTraits(
        header.description,
        header.scanner,
        kernel="",
        thickness_mm=header.thickness_mm,
        length_mm=header.thickness_mm * len(files),
        is_axial=header.is_axial,
        is_ct=header.is_ct,
        manufacturer=header.manufacturer,
    )
    if not stack:
        return traits
    first, depths_mm = stack[0].placement, compute_depths(stack)
    gaps_mm = np.diff(depths_mm)
    gaps_mm = gaps_mm[gaps_mm > POSITION_TOLERANCE_MM]  # copies of a slice are no step
    step_mm = round(float(np.median(gaps_mm)), 3) if len(gaps_mm) else first.thickness_mm
    return replace(
        traits,
        kernel="".join(filter(str.isprintable, first.kernel)),
        thickness_mm=first.thickness_mm or step_mm,
        length_mm=float(np.ptp(depths_mm)),
        is_derived=first.is_derived,
        spacing_mm=(*first.layout[6:8], step_mm),
        size=(*map(int, first.layout[8:]), len(gaps_mm) + 1),
    )
