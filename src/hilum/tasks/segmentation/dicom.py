"""A mask as a DICOM Segmentation (SEG)."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydicom import Dataset
from pydicom.sr.coding import Code

from hilum.formats.writers import OutputCase, Writer
from hilum.inference.dicom_results.seg import LUNG, Segment, build_seg, paint_slices
from hilum.inference.dicom_results.source import SourceSeries, write_dicom_results
from hilum.tasks.segmentation.prediction import PredictedMask

ORGAN = Code("123037004", "SCT", "Anatomical Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
LUNG_NAME = re.compile(r"((left|right)[-_ ]?)?lungs?([-_ ]?(left|right))?", re.IGNORECASE)


class SegWriter(Writer):
    TASK = "segmentation"

    def write(self, folder: Path, case: OutputCase, prediction: PredictedMask) -> None:
        write_dicom_results(folder, case, prediction.notes, partial(_build, prediction))


def _build(mask: PredictedMask, series: SourceSeries) -> Iterator[Dataset]:
    segments = [
        Segment(
            value.name, *((ORGAN, LUNG) if LUNG_NAME.fullmatch(value.name) else (TISSUE, TISSUE))
        )
        for value in mask.values
    ]
    yield build_seg(series, "segmentation", segments, paint_slices(series, [mask.numbered_image]))
