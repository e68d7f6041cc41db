"""Masks as a DICOM Segmentation (SEG), with its frames on the scan's own slices."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple

import highdicom as hd
import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from hilum import __version__
from hilum.imaging.io.dicom.frames import Frame
from hilum.imaging.io.dicom.label_files import list_items
from hilum.imaging.io.dicom.layouts import compute_normal
from hilum.imaging.resampling import compute_world_bounds
from hilum.inference.dicom_results.source import UNVERIFIED, SourceSeries, list_instances

# Codes are spelt out, since pydicom's dictionary of them is slow to load.
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
LUNG = Code("39607008", "SCT", "Lung")
COLOURS = [(61, 220, 132), (255, 179, 0), (66, 165, 245), (255, 92, 92), (186, 104, 200)]
FUNCTIONAL_GROUPS = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"
LONGEST_LABEL, LONGEST_COMMENT = 64, 10240


class Segment(NamedTuple):
    label: str
    category: Code
    kind: Code


def paint_slices(
    series: SourceSeries, masks: Sequence[sitk.Image]
) -> dict[Frame, NDArray[np.uint8]]:
    """Return the masks' values at the pixels of each slice that has any. Earlier masks win."""
    layout = series.slices[0].layout
    planes: dict[Frame, NDArray[np.uint8]] = {}
    axes = np.array([layout[:3], layout[3:6], compute_normal(layout)])
    for mask in reversed(masks):
        low_mm, high_mm = compute_world_bounds(mask)
        middle_mm, reach_mm = (low_mm + high_mm) / 2, np.abs(axes[2]) @ (high_mm - low_mm) / 2
        for one in series.slices:
            if abs((one.position_mm - middle_mm) @ axes[2]) > reach_mm:
                continue
            resampled = sitk.Resample(
                mask,
                size=np.append(layout[8:], 1).astype(int).tolist(),
                interpolator=sitk.sitkNearestNeighbor,
                outputOrigin=one.position_mm.tolist(),
                outputSpacing=[*layout[6:8], 1],
                outputDirection=axes.T.ravel().tolist(),
            )
            if (values := sitk.GetArrayViewFromImage(resampled)[0]).any():
                planes[one] = np.where(values, values, planes.get(one, np.uint8(0)))
    return {one: planes[one] for one in series.slices if one in planes}


def build_seg(
    series: SourceSeries,
    title: str,
    segments: Sequence[Segment],
    planes: dict[Frame, NDArray[np.uint8]],
) -> hd.seg.Segmentation:
    """Build a SEG from planes in which the segments count from 1. With none, one is left empty."""
    first = series.slices[0]
    planes = planes or {first: np.zeros(first.layout[:7:-1].astype(int), np.uint8)}
    step_mm = _measure_step(series)
    seg = hd.seg.Segmentation(
        [_make_stand_in(first, one, number, step_mm) for number, one in enumerate(planes)],
        np.stack(list(planes.values())),
        "BINARY",
        [_describe(series, number, segment) for number, segment in enumerate(segments, 1)],
        content_label="HILUM",
        content_description=UNVERIFIED,
        **series.identify("SEG", title),
    )
    _refer_to_sources(seg, list(planes))
    seg.ImageComments = " ".join([UNVERIFIED, *series.remarks])[:LONGEST_COMMENT]
    for item in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
        item.DimensionOrganizationUID = series.make_uid("dimensions")
    return seg


def _make_stand_in(first: Frame, image: Frame, number: int, step_mm: float) -> Dataset:
    """Return a plain CT slice in the image's place, as highdicom refuses many real series."""
    stand_in = Dataset(dict(first.header.items()))
    for name in ("NumberOfFrames", *FUNCTIONAL_GROUPS):
        stand_in.pop(name, None)
    own: dict[str, Iterable[float]] = {
        "ImagePositionPatient": image.position_mm,
        "ImageOrientationPatient": first.layout[:6],
        "PixelSpacing": first.layout[7:5:-1],
        "SliceThickness": [image.thickness_mm or step_mm],
        "SpacingBetweenSlices": [step_mm],  # that of the header is often wrong
    }
    for name, numbers in own.items():
        stand_in.add_new(name, "DS", [format_number_as_ds(float(value)) for value in numbers])
    stand_in.add_new("SOPClassUID", "UI", CTImageStorage)
    stand_in.add_new("SOPInstanceUID", "UI", f"2.25.{number}")
    return stand_in


def _refer_to_sources(seg: Dataset, images: list[Frame]) -> None:
    """Replace the references to stand-ins by those to the real instances and frames."""

    def refer(item: Dataset, header: Dataset) -> Dataset:
        item.ReferencedSOPClassUID = header.SOPClassUID
        item.ReferencedSOPInstanceUID = header.SOPInstanceUID
        return item

    for derivation in list_items(seg, FUNCTIONAL_GROUPS[0], "DerivationImageSequence"):
        item = deepcopy(derivation.SourceImageSequence[0])  # the segments on a slice share it
        derivation.SourceImageSequence = [item]
        image = images[int(item.ReferencedSOPInstanceUID.removeprefix("2.25."))]
        refer(item, image.header)
        if FUNCTIONAL_GROUPS[0] in image.header:
            item.ReferencedFrameNumber = image.number
    sources = [refer(Dataset(), header) for header in list_instances(images)]
    seg.SourceImageSequence = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = sources


def _measure_step(series: SourceSeries) -> float:
    normal = compute_normal(series.slices[0].layout)
    return float(np.median(np.diff([one.position_mm @ normal for one in series.slices])))


def _describe(series: SourceSeries, number: int, segment: Segment) -> hd.seg.SegmentDescription:
    label = segment.label.replace("\\", "/")[:LONGEST_LABEL]
    return hd.seg.SegmentDescription(
        number,
        label,
        segment.category,
        segment.kind,
        "AUTOMATIC",
        hd.AlgorithmIdentificationSequence(
            "Hilum", ARTIFICIAL_INTELLIGENCE, __version__, parameters={"model": series.model}
        ),
        tracking_uid=series.make_uid(segment.label),
        tracking_id=label,
        display_color=hd.color.CIELabColor.from_rgb(*COLOURS[(number - 1) % len(COLOURS)]),
    )
