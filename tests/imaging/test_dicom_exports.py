"""Padding, units and stray pictures in a DICOM series, and what reading leaves behind."""

import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.errors import RefusalError
from tests.support.exports import body, is_same, scans_in
from tests.support.reading import read_folder, rewrite
from tests.support.scans import write_dicom

REFORMAT = {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]}
CORONAL = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("padding", [-2000, -1024, -1])
@pytest.mark.parametrize("declared_as", ["SS", "US", None])
def test_negative_padding_in_unsigned_pixels_is_air(tmp_path, bits, padding, declared_as):
    write_dicom(tmp_path, body())
    outside = np.hypot(*np.mgrid[-11.5:12, -11.5:12]) > 12
    for _, data in rewrite(tmp_path):
        stored = np.where(outside, padding, data.pixel_array.astype(int) - 2000 + 1024)
        data.PixelData, data.RescaleIntercept = stored.astype(np.int16).tobytes(), -1024
        data.BitsStored, data.HighBit = bits, bits - 1
        if declared_as:
            value = padding if declared_as == "SS" else padding % (1 << 16)
            data.add_new("PixelPaddingValue", declared_as, value)
    expected = np.where(outside, -1024, sitk.GetArrayFromImage(body()))
    assert np.array_equal(sitk.GetArrayFromImage(read_folder(tmp_path)[0]), expected)


def test_metal_at_the_edge_of_the_image_is_no_padding(tmp_path):
    image = body()
    image[:3, :3, :] = 3000
    write_dicom(tmp_path, image)
    assert is_same(read_folder(tmp_path)[0], image)


@pytest.mark.parametrize("unit", ["HOUNDSFIELD UNIT", "Houndsfield", "HOUNSFEILD", "H.U.", "hu"])
def test_hounsfield_units_may_be_misspelt(tmp_path, unit):
    write_dicom(tmp_path, body(), RescaleType=unit)
    assert is_same(read_folder(tmp_path)[0], body())


@pytest.mark.parametrize("unit", ["MG/ML", "Z_EFF", "ED", "PCT", "HU/S", "%"])
def test_other_units_are_refused(tmp_path, unit):
    write_dicom(tmp_path, body(), RescaleType=unit)
    with pytest.raises(RefusalError, match="not Hounsfield"):
        read_folder(tmp_path)


@pytest.mark.parametrize("name", ["0.dcm", "z.dcm"], ids=["first", "last"])
@pytest.mark.parametrize(
    "tags",
    [
        CORONAL,
        CORONAL | REFORMAT,
        REFORMAT | {"PixelSpacing": [3, 3]},
        REFORMAT | {"ImagePositionPatient": [0, 0, 5]},
    ],
    ids=["coronal", "coronal reformat", "other spacing", "between slices"],
)
def test_a_reference_picture_is_left_out_and_named(tmp_path, name, tags):
    series = write_dicom(tmp_path / "ct", body())
    write_dicom(tmp_path, body(seed=1), keep=[0], SeriesInstanceUID=series, **tags)
    (tmp_path / "000.dcm").rename(tmp_path / "ct" / name)
    [(image, notes)] = scans_in(tmp_path)
    assert is_same(image, body())
    assert notes == [f"Left out 1 reference picture: {name}."]


def test_an_original_slice_of_another_size_is_refused_by_name(tmp_path):
    series = write_dicom(tmp_path, body())
    write_dicom(tmp_path, body(), keep=[1], SeriesInstanceUID=series, PixelSpacing=[3, 3])
    with pytest.raises(RefusalError, match=r"differ in .*037\.dcm"):
        scans_in(tmp_path)


HOST = """
import sys, warnings
from pathlib import Path
import pydicom, scipy.ndimage, SimpleITK, torch

def settings():
    mode = pydicom.config.settings.reading_validation_mode
    return mode, pydicom.config.logger.level, list(warnings.filters)

pydicom.config.settings.reading_validation_mode = pydicom.config.RAISE
before = settings()
from hilum.imaging.io.dicom.series import read_series
assert settings() == before

from hilum.training.devices import move_to_device
from tests.support.exports import scans_in
before = settings()
assert len(scans_in(Path(sys.argv[1]))) == 1
move_to_device(torch.nn.Conv3d(1, 1, 1), torch.device("cpu"))
assert settings() == before
"""


@pytest.mark.slow
def test_a_host_program_keeps_its_pydicom_settings_and_warning_filters(tmp_path):
    series = write_dicom(tmp_path, body())
    for path in tmp_path.iterdir():  # a UID may hold only digits and dots
        path.write_bytes(path.read_bytes().replace(series.encode(), series[:-1].encode() + b"x"))
    done = subprocess.run([sys.executable, "-c", HOST, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
