import json
import resource
import shutil
import subprocess

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from hilum.cli import inspect as scans
from hilum.errors import RefusalError
from hilum.imaging.io.dicom.frames import list_frames, read_frame_values
from tests.support.commands import command_line, hilum, hilum_json
from tests.support.reading import difference_hu
from tests.support.scans import write_dicom


@pytest.fixture(scope="module")
def image(phantoms):
    image = sitk.ReadImage(phantoms / "subset0/phantom-0-0.mhd")
    return sitk.Clamp(image, lowerBound=-1024)[:, :, 30:35]


@pytest.fixture(scope="module")
def export(image, tmp_path_factory):
    """A hospital's disc, and the ids of its CT and MR series."""
    disc = tmp_path_factory.mktemp("disc")
    ct = write_dicom(disc / "DICOM/ST1/SE2", image)
    mr = write_dicom(disc / "DICOM/ST2/SE1", image, Modality="MR")
    view = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "SeriesInstanceUID": ct}
    write_dicom(disc / "DICOM/ST1/SE1", image, keep=[0], **view)
    write_dicom(disc / "DICOM/ST1/SE9", image, keep=[0], SOPClassUID=pydicom.uid.BasicTextSRStorage)
    for path in list(disc.rglob("*.dcm")):
        path.rename(path.with_suffix(""))
    shutil.copytree(disc / "DICOM/ST1/SE2", disc / "copy")
    (disc / "README.TXT").write_text("Start the viewer.")
    sitk.WriteImage(image, disc / "lone.mhd")
    (disc / "lone.raw").unlink()
    return disc, ct, mr


def test_inspect_lists_each_scan_with_its_verdict(export):
    disc, ct, mr = export
    done = hilum("inspect", disc, "--json")
    found = {scan["id"]: scan for scan in json.loads(done.stdout)}
    assert {scan: found[scan]["accepted"] for scan in found} == {ct: True, mr: False, "lone": False}
    assert (found[ct]["size"], found[ct]["spacing"]) == ([128, 96, 5], pytest.approx([1.4, 1.4, 2]))
    assert "modality is MR" in found[mr]["reason"]
    assert "lone.raw, is missing" in found["lone"]["reason"]
    assert "Basic Text SR: 1, Localiser: 1, no scan: 1" in done.stderr
    assert "ForLogs" not in done.stdout + done.stderr


def test_convert_writes_the_chosen_scan(export, image, tmp_path):
    disc, ct, _ = export
    written = hilum_json("convert", disc, tmp_path / "new/ct.nii.gz", "--id", ct)["file"]
    assert difference_hu(sitk.ReadImage(written, sitk.sitkFloat32), image) < 0.5


@pytest.mark.parametrize(
    ("scan", "out", "message"),
    [
        ("", "a.nii", "Choose one with --id"),
        ("DICOM/ST2", "a.nii", "modality is MR"),
        ("DICOM/ST1/SE1", "a.nii", r"only other files \(Localiser: 1\)"),
        ("DICOM/ST1", "a.png", "End its name in"),
        ("absent", "a.nii", "does not exist"),
    ],
)
def test_convert_writes_nothing_when_it_refuses(export, tmp_path, scan, out, message):
    with pytest.raises(RefusalError, match=message):
        scans.convert(str(export[0] / scan), tmp_path / out)
    assert not list(tmp_path.iterdir())


def test_convert_never_writes_over_its_scan(image, tmp_path):
    sitk.WriteImage(image, tmp_path / "a.nii")
    with pytest.raises(RefusalError, match="the scan itself"):
        scans.convert(str(tmp_path), tmp_path / "a.nii")


def test_headers_that_promise_gigabytes_are_refused_in_little_memory(image, tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(100))
    for side in (1000, 9000):
        sizes = f"{side} {side} {side}"
        (tmp_path / f"meta{side}.mhd").write_text(
            f"NDims = 3\nDimSize = {sizes}\nElementSpacing = 1 1 1\nElementType = MET_DOUBLE\n"
            "CompressedData = True\nElementDataFile = a.raw\n"
        )
        (tmp_path / f"nrrd{side}.nrrd").write_text(
            f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nspacings: 1 1 1\n"
            "endian: little\nencoding: gzip\n\n"
        )
        header = nibabel.Nifti1Header()
        header.set_data_shape([side] * 3)
        (tmp_path / f"nifti{side}.nii").write_bytes(header.binaryblock)
        write_dicom(tmp_path / f"{side}", image, keep=[0, 1], Rows=6 * side, Columns=6 * side)

    done = subprocess.run(
        command_line("inspect", tmp_path, "--json"),
        capture_output=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
    )
    found = json.loads(done.stdout)
    assert len(found) == 8
    for scan in found:
        assert ("the limit is" if "9000" in scan["first_file"] else "cut short") in scan["reason"]


@pytest.fixture(scope="module")
def truth(real_data):
    return json.loads((real_data / "awkward/expected.json").read_text())


@pytest.mark.parametrize(
    "name", ["tilted", "missing_slice", "scouts_and_axial", "enhanced_multiframe"]
)
def test_real_awkward_slices_lie_where_their_headers_say(real_data, truth, tmp_path, name):
    scans.convert(str(real_data / "awkward" / name), tmp_path / "a.nii")
    written, series = (
        sitk.ReadImage(tmp_path / "a.nii", sitk.sitkFloat32),
        truth[name]["series"][-1],
    )
    files = sorted((real_data / "awkward" / name).rglob("CT5N/*" if "scouts" in name else "*"))
    frames = [
        pair for f in map(list_frames, files) for pair in zip(f, read_frame_values(f), strict=True)
    ]
    assert sum(values.sum(dtype=float) for _, values in frames) == series["sum"]
    for position_mm in series["slice_positions"]:
        [values] = [
            v for frame, v in frames if np.allclose(frame.position_mm, position_mm, atol=0.01)
        ]
        steps_mm = np.multiply([series["row"], series["col"]], series["pixel_spacing_xy"][0])
        places = np.random.default_rng(0).integers(1, len(values) - 1, (300, 2))
        read = [written.EvaluateAtPhysicalPoint(position_mm + place @ steps_mm) for place in places]
        # Tilted slices are interpolated twice, which smooths their noise.
        least = 0.8 if name == "tilted" else 0.999
        assert np.corrcoef(read, values[places[:, 1], places[:, 0]])[0, 1] > least


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("one_position", "4 images lie at one position"),
        ("six_encodings", "6 images lie at one position"),
        ("large_gap", "202.5 mm"),
        ("enhanced_multiframe", "ml/100ml/s, not Hounsfield"),
        ("oblique_nifti", "from 0 to 255, are not Hounsfield"),
    ],
)
def test_real_awkward_series_are_refused(real_data, capsys, name, message):
    scans.inspect(str(real_data / "awkward" / name))
    assert message in " ".join(capsys.readouterr().out.split())


def test_six_real_encodings_give_one_image(real_data, truth):
    for series in truth["six_encodings"]["series"]:
        [values] = read_frame_values(
            list_frames(real_data / "awkward/six_encodings" / series["file"])
        )
        assert values.sum(dtype=float) == series["sum"]
