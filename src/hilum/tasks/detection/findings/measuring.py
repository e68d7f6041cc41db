"""Outlining, measuring and picturing the marks that reach a threshold."""

import zlib

import numpy as np
import SimpleITK as sitk

from hilum.imaging.geometry import Floats, Marks
from hilum.imaging.lungs.sides import find_side
from hilum.imaging.nodules.measures import NoduleOutline
from hilum.imaging.nodules.outline import NoOutlineError, outline_nodule
from hilum.imaging.volume import Volume
from hilum.imaging.voxel_grid import VoxelGrid, as_point
from hilum.tasks.detection.findings.pictures import draw_views
from hilum.tasks.detection.findings.records import Finding, Shape


def measure_findings(scan: Volume, marks: Marks) -> list[Finding]:
    """Turn each of the marks, which are given best first, into a finding."""
    assert scan.slice_numbers, "the CT reader numbers them"
    findings = []
    outlines: dict[int, NoduleOutline] = {}
    for number, row in enumerate(marks.rows(), 1):
        centre_mm, diameter_mm = row[:3], float(row[3])
        finding = Finding(
            centre_mm=as_point(centre_mm),
            diameter_mm=diameter_mm,
            probability=row[4],
            slice=scan.slice_numbers.find(centre_mm),
            side=find_side(scan.image, centre_mm) if scan.is_oriented else None,
        )
        try:
            outline = outline_nodule(scan.image, centre_mm, diameter_mm)
            _require_apart(outline, outlines)
        except NoOutlineError as reason:
            finding.remark = f"It could not be outlined, as {reason}."
        else:
            outlines[number] = outline
            finding.shape = _keep_shape(outline)
            finding.volume_mm3 = round(outline.volume_mm3, 1)
            finding.long_axis_mm = round(outline.long_axis_mm, 1)
            finding.short_axis_mm = round(outline.short_axis_mm, 1)
            finding.measured_slice = scan.slice_numbers.find(outline.long_axis_ends_mm[0])
            finding.mean_hu = round(outline.mean_hu)
        finding.pictures = draw_views(scan.image, finding)
        findings.append(finding)
    return findings


def _require_apart(outline: NoduleOutline, earlier: dict[int, NoduleOutline]) -> None:
    """Refuse a second outline of one lesion, whose volume would be counted twice."""
    for number, other in earlier.items():
        shared = sitk.Resample(other.mask, outline.mask, interpolator=sitk.sitkNearestNeighbor)
        own = sitk.GetArrayViewFromImage(outline.mask) > 0
        if (sitk.GetArrayViewFromImage(shared)[own] > 0).mean() > 0.5:
            raise NoOutlineError(f"it is a part of finding {number}")


def _keep_shape(outline: NoduleOutline) -> Shape:
    mask, voxels = outline.mask, sitk.GetArrayViewFromImage(outline.mask)
    grid = VoxelGrid.from_image(mask)
    points_mm: Floats = grid.to_world(np.argwhere(voxels)[:, ::-1].astype(float))
    half_mm = np.abs(grid.steps_mm).sum(axis=0) / 2
    return Shape(
        size=mask.GetSize(),
        origin=mask.GetOrigin(),
        spacing=mask.GetSpacing(),
        direction=mask.GetDirection(),
        voxels=zlib.compress((voxels > 0).tobytes()),
        box_mm=(
            as_point(points_mm.min(axis=0) - half_mm),
            as_point(points_mm.max(axis=0) + half_mm),
        ),
        long_axis_ends_mm=outline.long_axis_ends_mm.tolist(),
        short_axis_ends_mm=outline.short_axis_ends_mm.tolist(),
    )
