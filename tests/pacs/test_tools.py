"""The validator can tell a faulty file, so its silence elsewhere means something."""

from tests.support.dciodvfy import list_errors
from tests.support.exports import body
from tests.support.scans import write_dicom


def test_dciodvfy_names_a_missing_attribute(tmp_path):
    write_dicom(tmp_path, body(slices=1))
    assert any("PatientBirthDate" in error for error in list_errors(tmp_path / "000.dcm"))


def test_dciodvfy_rejects_what_is_no_dicom(tmp_path):
    (tmp_path / "text.dcm").write_text("no DICOM")
    assert list_errors(tmp_path / "text.dcm")
