import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.formats.findings import read_marks
from tests.support.commands import hilum, hilum_json, refusal
from tests.support.scans import write_dicom


def marks_in(folder):
    return read_marks("marks", (folder / "detections.csv").read_bytes(), with_sizes=True)


def test_a_scan_gives_the_same_world_coordinates_however_it_is_stored(run, phantoms, tmp_path):
    image, scans = sitk.ReadImage(phantoms / "subset0/phantom-0-0.mhd"), tmp_path / "scans"
    series = write_dicom(scans / "dicom", sitk.DICOMOrient(image, "RPI"))
    sitk.WriteImage(image, scans / "plain.mhd")
    sitk.WriteImage(sitk.DICOMOrient(image, "RAS"), scans / "flipped.mhd")
    sitk.WriteImage(sitk.DICOMOrient(image, "IRP"), scans / "permuted.nii.gz")
    model = shutil.copy(run["model"], tmp_path / "alone.safetensors")
    hilum("predict", model, scans, "--out", tmp_path / "out")

    found = marks_in(tmp_path / "out")
    assert set(found) == {series, "plain", "flipped", "permuted"}
    for marks in found.values():
        assert marks[:5].rows() == pytest.approx(found["plain"][:5].rows(), abs=0.02)

    markup, *_ = json.loads((tmp_path / "out/plain.mrk.json").read_text())["markups"]
    assert (markup["type"], markup["coordinateSystem"]) == ("Fiducial", "LPS")
    positions = [point["position"] for point in markup["controlPoints"]]
    assert np.array_equal(positions, found["plain"].centres_mm)


def test_a_refused_scan_fails_the_command_but_not_the_other_scans(run, store, phantoms, tmp_path):
    (tmp_path / "bad.nii.gz").write_bytes(b"not a scan")
    inputs = [tmp_path / "bad.nii.gz", phantoms / "subset1/phantom-1-0.mhd"]
    message = refusal("predict", f"tiny/{run['id']}", *inputs, "--out", tmp_path, "--store", store)
    assert "bad.nii.gz is damaged" in message
    assert list(marks_in(tmp_path)) == ["phantom-1-0"]


def test_a_scan_that_the_model_has_seen_is_pointed_out(run, phantoms, tmp_path):
    (scan,) = hilum_json("predict", run["model"], phantoms / "subset2", "--out", tmp_path)["scans"]
    assert "has seen" in scan["notes"][0]


def test_a_wrong_model_or_input_is_refused(run, phantoms, tmp_path):
    out = ["--out", tmp_path / "out"]
    assert "not a Hilum model" in refusal("predict", phantoms / "annotations.csv", phantoms, *out)
    assert "no model at" in refusal("predict", tmp_path / "a.safetensors", phantoms, *out)
    assert "does not exist" in refusal("predict", run["model"], tmp_path / "nothing", *out)
    assert not (tmp_path / "out").exists()
