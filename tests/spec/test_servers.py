"""How a spec may name a DICOMweb server."""

import pytest

from hilum.errors import RefusalError
from hilum.spec.loading import load_run
from tests.support.commands import ROOT


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["data.query=null"], "give a query"),
        (["data.source=s3://scans"], "dicomweb://NAME"),
        (["data.source=https://me:secret@pacs/dicom-web"], "dicomweb://NAME"),
        (["prediction.send=https://me:secret@pacs/dicom-web"], "dicomweb://NAME"),
        (["data.moreSources=[{name: more, source: s3://more}]"], "no moreSources"),
        (["data.query.match.PatientName=secret"], "cannot match PatientName"),
        (["data.query.match.PatientID=0012"], "put it in quotes"),
        (["prediction=null", "detection={}"], "only a prediction run"),
    ],
)
def test_a_wrong_use_is_refused_without_its_secrets(changes, message):
    with pytest.raises(RefusalError, match=message) as refusal:
        load_run(ROOT / "jobs/predict-nightly.yaml", changes)
    assert "secret" not in str(refusal.value)
