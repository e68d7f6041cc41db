"""Generated studies, with all that a PACS and the validator ask of a CT."""

from datetime import date, timedelta

import SimpleITK as sitk
from pydicom.uid import generate_uid

from tests.support.exports import body
from tests.support.scans import write_dicom

NAME = "Quillfeather^Rosalind"
THRESHOLD = 0.3  # above which the released detector finds the first phantoms' nodules


def write_study(folder, image=None, patient="P1", days_ago=0, **tags):
    """Write one series, and return its UID."""
    usual = {
        "StudyInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "StudyDate": f"{date.today() - timedelta(days_ago):%Y%m%d}",
        "StudyTime": "101500",
        "PatientName": NAME,
        "PatientBirthDate": "19570312",
        "PatientSex": "F",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesNumber": 2,
        "Manufacturer": "Generated",
    }
    image = body() if image is None else image
    usual["SliceThickness"] = image.GetSpacing()[2]
    return write_dicom(folder, image, patient, **usual | tags)


def read_phantom(phantoms, subset):
    return sitk.ReadImage(phantoms / f"subset{subset}/phantom-{subset}-0.mhd")


def shows_a_name(content):
    return any(word.encode() in content.lower() for word in NAME.lower().split("^"))
