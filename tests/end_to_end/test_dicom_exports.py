"""A hospital's export, from `import` through training to a scored prediction run."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.uid import SecondaryCaptureImageStorage

from hilum.datasets.phantoms import make_phantom
from tests.support.commands import TINY_RUN, hilum
from tests.support.exports import annotate, cases_in
from tests.support.in_process import predict_here, predicted_by_command, train_here
from tests.support.scans import write_dicom

pytestmark = pytest.mark.slow

ODDITIES = [
    {"SeriesInstanceUID": ""},
    {"Modality": ""},
    {"SOPClassUID": SecondaryCaptureImageStorage},
    {"RescaleType": "HOUNDSFIELD UNIT"},
]


def write_patient(source, number, **tags):
    """Write two reconstructions, and return the rows of the nodules on the first."""
    image, nodules = make_phantom(np.random.default_rng(number))
    folder = source / f"subset{number}"
    tags |= {"StudyInstanceUID": f"1.2.{number}", "FrameOfReferenceUID": f"1.3.{number}"}
    image = sitk.Clamp(image, lowerBound=-1024)
    write_dicom(folder / "soft", image, patient=f"P{number}", **tags)
    [marked] = cases_in(folder)
    write_dicom(folder / "sharp", image + 1, patient=f"P{number}", **tags)
    return [[marked.id, *row] for row in nodules.rows().tolist()]


def test_odd_series_are_used_and_their_twins_are_never_scored(tmp_path):
    export, source, store, new = (tmp_path / name for name in ("export", "source", "store", "new"))
    rows = [row for n, tags in enumerate(ODDITIES) for row in write_patient(export, n, **tags)]
    annotate(export, rows)
    hilum("import", export, source)
    run = train_here(TINY_RUN, source, store).model_dump()
    assert "4 series are left out" in Path(run["report"]).read_text()

    annotate(new, write_patient(new, 4, SeriesInstanceUID=""))
    assert "scored on 1 labelled scan" in predict_here(run["model"], new, store).remark
    written = predicted_by_command(run["model"], new, tmp_path / "out")
    assert sum(name.endswith(".mrk.json") for name in written) == 2
