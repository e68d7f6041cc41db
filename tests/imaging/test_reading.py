import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from hilum.datasets.phantoms import phantom
from hilum.errors import RefusalError
from hilum.imaging.reading import read_ct
from tests.support.scans import write_dicom


@pytest.fixture(scope="module")
def image():
    return sitk.Clamp(phantom(np.random.default_rng(0))[0], lowerBound=-1024)[:, ::2, 20:40]


def read_folder(folder):
    return read_ct(sorted(folder.iterdir()))


def difference_hu(read, original):
    """The largest, at the original's voxels."""
    return np.abs(
        sitk.GetArrayFromImage(sitk.Resample(read, original)) - sitk.GetArrayFromImage(original)
    ).max()


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "LIP"])
def test_a_series_is_placed_by_its_positions(image, tmp_path, orientation):
    write_dicom(tmp_path, sitk.DICOMOrient(image, orientation))
    (tmp_path / "copy.dcm").write_bytes((tmp_path / "000.dcm").read_bytes())
    read, notes = read_folder(tmp_path)
    assert (read.GetSize(), notes) == (image.GetSize(), [])
    assert difference_hu(read, image) < 0.5


def test_a_missing_slice_moves_no_other(image, tmp_path):
    write_dicom(tmp_path, image, keep=[z for z in range(20) if z != 5])
    read, notes = read_folder(tmp_path)
    assert difference_hu(read, image[:, :, 6:]) < 0.5
    assert "up to 4 mm apart" in notes[0]


def test_sheared_slices_are_moved_into_line(image, tmp_path):
    write_dicom(tmp_path, image)
    for path in tmp_path.iterdir():
        data = pydicom.dcmread(path)
        z = round((data.ImagePositionPatient[2] - image.GetOrigin()[2]) / 2)
        data.PixelData = np.roll(data.pixel_array, z, axis=0).tobytes()
        data.ImagePositionPatient[1] = round(data.ImagePositionPatient[1] - z * 2.8, 4)
        data.save_as(path)
    read, notes = read_folder(tmp_path)
    assert difference_hu(read, image[:, :25]) < 0.5
    assert "gantry tilt" in notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": [0, 1, 2, 15]}, "gap of 26.0 mm"),
        ({"keep": [3]}, "only one slice"),
        ({"ImagePositionPatient": [0, 0, 0]}, "one position"),
        ({"ImagePositionPatient": None}, "does not say where"),
        ({"Modality": "MR"}, "modality is MR"),
        ({"RescaleIntercept": 0}, "not Hounsfield"),
    ],
)
def test_a_series_that_would_read_wrongly_is_refused(image, tmp_path, options, message):
    write_dicom(tmp_path, image, **options)
    with pytest.raises(RefusalError, match=message):
        read_folder(tmp_path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.mhd", "000.dcm"])
def test_a_truncated_file_is_refused(image, tmp_path, name):
    if name.endswith(".dcm"):
        write_dicom(tmp_path, image)
    else:
        sitk.WriteImage(image, tmp_path / name)
    assert difference_hu(read_folder(tmp_path)[0], image) < 0.5
    cut = tmp_path / name.replace(".mhd", ".raw")
    cut.write_bytes(cut.read_bytes()[:-3000])
    with pytest.raises(RefusalError, match="cut short"):
        read_folder(tmp_path)


def test_a_huge_scan_is_refused_from_its_header(tmp_path):
    header = "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_SHORT\nElementDataFile = a.raw"
    (tmp_path / "a.mhd").write_text(f"{header}\n")
    with pytest.raises(RefusalError, match="the limit is"):
        read_folder(tmp_path)


@pytest.mark.parametrize("name", ["tilted", "missing_slice"])
def test_real_awkward_slices_lie_where_their_headers_say(real_data, name):
    from hilum.imaging.dicom import read_series

    paths = sorted((real_data / "awkward" / name).iterdir())
    read, _ = read_series(paths)
    truth = json.loads((real_data / "awkward/expected.json").read_text())[name]["series"][0]
    depths = [read.TransformPhysicalPointToContinuousIndex(p)[2] for p in truth["slice_positions"]]
    assert depths == pytest.approx([0, 1, 2, 3 if name == "tilted" else 4], abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"),
    [("one_position", "one position"), ("large_gap", "202.5 mm"), ("enhanced_multiframe", "multi")],
)
def test_real_awkward_series_are_refused(real_data, name, message):
    with pytest.raises(RefusalError, match=message):
        read_folder(real_data / "awkward" / name)
