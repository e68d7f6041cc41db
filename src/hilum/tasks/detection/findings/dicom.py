"""Findings as DICOM: a SEG of their outlines, and a measurement report (TID 1500 SR)."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from highdicom import sr
from numpy.typing import ArrayLike
from pydicom import Dataset
from pydicom.sr.coding import Code

from hilum import __version__
from hilum.formats.writers import OutputCase, Writer
from hilum.imaging.geometry import Floats
from hilum.imaging.io.dicom.frames import Frame
from hilum.imaging.io.dicom.sr import PIXEL_CENTRE, WITHOUT_FINDINGS
from hilum.inference.dicom_results.seg import LUNG, Segment, build_seg, paint_slices
from hilum.inference.dicom_results.source import (
    UNVERIFIED,
    SourceSeries,
    write_dicom_results,
)
from hilum.tasks.detection.findings.records import Finding, Reading
from hilum.tasks.detection.prediction import Nodules

Group = (
    sr.MeasurementsAndQualitativeEvaluations
    | sr.PlanarROIMeasurementsAndQualitativeEvaluations
    | sr.VolumetricROIMeasurementsAndQualitativeEvaluations
)

ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
NODULE, LESION = Code("27925004", "SCT", "Nodule"), Code("52988006", "SCT", "Lesion")
SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
CT = Code("25045-6", "LN", "CT unspecified body region")
DEVICE = sr.CodedConcept("121007", "DCM", "Device")
COMMENT = Code("121106", "DCM", "Comment")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SUMMARY = Code("111017", "DCM", "CAD Processing and Findings Summary")
SUMMARIES = {  # by whether the model is for such a scan, and whether there are findings
    (True, False): Code(WITHOUT_FINDINGS, "DCM", "All algorithms succeeded; without findings"),
    (True, True): Code("111242", "DCM", "All algorithms succeeded; with findings"),
    (False, False): Code("111245", "DCM", "No algorithms succeeded; without findings"),
    (False, True): Code("111244", "DCM", "Not all algorithms succeeded; with findings"),
}
MM = Code("mm", "UCUM", "millimeter")
VOLUME = Code("118565006", "SCT", "Volume"), Code("mm3", "UCUM", "cubic millimeter")
DENSITY = (
    Code("112031", "DCM", "Attenuation Coefficient"),
    Code("[hnsf'U]", "UCUM", "Hounsfield unit"),
)
CERTAINTY = Code("111012", "DCM", "Certainty of Finding"), Code("%", "UCUM", "Percent")
LONG_AXIS, SHORT_AXIS = (
    Code("103339001", "SCT", "Long Axis"),
    Code("103340004", "SCT", "Short Axis"),
)
MEAN = Code("373098007", "SCT", "Mean")


class DicomWriter(Writer):
    TASK = "detection"
    NEEDS_THRESHOLD = True

    def write(self, folder: Path, case: OutputCase, prediction: Nodules) -> None:
        build = partial(_build_objects, prediction.reading)
        write_dicom_results(folder, case, prediction.notes, build, prediction.threshold)


def _build_objects(reading: Reading, series: SourceSeries) -> Iterator[Dataset]:
    kind = NODULE if reading.is_of_lungs else LESION
    findings = {f"{kind.meaning} {n}": one for n, one in enumerate(reading.findings, 1)}
    masks = {name: mask for name, one in findings.items() if (mask := one.mask) is not None}
    planes = paint_slices(series, [mask * n for n, mask in enumerate(masks.values(), 1)])
    evidence, segments = series.instances, {}
    if planes:
        seg = build_seg(series, "outlines", [Segment(n, ABNORMAL, kind) for n in masks], planes)
        evidence.append(seg)
        source = sr.SourceSeriesForSegmentation.from_source_image(evidence[0])
        segments = {
            name: sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, n, source_series=source)
            for n, name in enumerate(masks, 1)
        }
        yield seg

    groups = []
    for name, finding in findings.items():
        sites = [sr.FindingSite(LUNG, SIDES[finding.side])] if finding.side else None
        common = {
            "tracking_identifier": sr.TrackingIdentifier(series.make_uid(name), name),
            "finding_type": kind,
            "finding_sites": sites if reading.is_of_lungs else None,
        }
        groups.append(_describe_on_slice(series, finding, **common))
        if name in segments:
            groups.append(_describe_volume(finding, segments[name], **common))
    content = _build_content(series, reading, findings, groups)
    yield sr.Comprehensive3DSR(
        evidence, content, is_complete=True, **series.identify("SR", "findings")
    )


def _describe_on_slice(series: SourceSeries, finding: Finding, **common: Any) -> Group:
    """Ring the finding on the slice that it was measured in, which viewers can jump to."""
    centre_mm, width_mm = np.array(finding.centre_mm), finding.diameter_mm
    measurements = []
    if shape := finding.shape:
        centre_mm = np.mean(shape.long_axis_ends_mm, axis=0)
        width_mm = math.dist(*shape.long_axis_ends_mm)
    image = series.find_slice(centre_mm)
    for name, length_mm in ((LONG_AXIS, finding.long_axis_mm), (SHORT_AXIS, finding.short_axis_mm)):
        if length_mm is not None:
            measurements.append(sr.Measurement(name, length_mm, MM))
    measurements.append(
        sr.Measurement(CERTAINTY[0], min(round(100 * finding.probability, 1), 99.9), CERTAINTY[1])
    )
    frames = [image.number] if "PerFrameFunctionalGroupsSequence" in image.header else None
    ring = _to_pixels(image, [centre_mm, centre_mm + image.layout[:3] * width_mm / 2])
    source = sr.SourceImageForRegion.from_source_image(image.header, frames)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        referenced_region=sr.ImageRegion("CIRCLE", ring, source),
        measurements=measurements,
        **common,
    )


def _describe_volume(finding: Finding, segment: sr.ReferencedSegment, **common: Any) -> Group:
    assert finding.volume_mm3 is not None
    assert finding.mean_hu is not None
    measurements = [
        sr.Measurement(VOLUME[0], finding.volume_mm3, VOLUME[1]),
        sr.Measurement(DENSITY[0], finding.mean_hu, DENSITY[1], derivation=MEAN),
    ]
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=segment, measurements=measurements, **common
    )


def _build_content(
    series: SourceSeries,
    reading: Reading,
    findings: dict[str, Finding],
    groups: list[Group],
) -> sr.MeasurementReport:
    summary = SUMMARIES[not reading.differences, bool(findings)]
    whole_scan = sr.MeasurementsAndQualitativeEvaluations(  # a report needs at least one group
        sr.TrackingIdentifier(series.make_uid("scan"), "Whole scan"),
        qualitative_evaluations=[sr.QualitativeEvaluation(SUMMARY, summary)],
    )
    device = sr.DeviceObserverIdentifyingAttributes(
        series.make_uid("device"), "Hilum", "Hilum", f"Hilum {__version__}", series.model
    )
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(DEVICE, device))
    report = sr.MeasurementReport(context, CT, groups or [whole_scan])
    comments = [
        UNVERIFIED,
        f"Result: {reading.verdict}, at a threshold of {reading.threshold:.3g}.",
        *series.remarks,
        *(f"{name}: {one.remark}" for name, one in findings.items() if one.remark),
    ]
    evaluations = sr.ContainerContentItem(EVALUATIONS, relationship_type="CONTAINS")
    evaluations.ContentSequence = sr.ContentSequence(
        [
            sr.CodeContentItem(SUMMARY, summary, "CONTAINS"),
            *(sr.TextContentItem(COMMENT, text, "CONTAINS") for text in comments),
        ]
    )
    report[0].ContentSequence.append(evaluations)
    return report


def _to_pixels(image: Frame, points_mm: ArrayLike) -> Floats:
    along_mm = np.subtract(points_mm, image.position_mm) @ image.layout[:6].reshape(2, 3).T
    return np.clip(along_mm / image.layout[6:8] + PIXEL_CENTRE, 0, image.layout[8:])
