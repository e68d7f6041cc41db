"""From a real Orthanc, through `hilum import` and `hilum predict --send`, back to Orthanc."""

import json

import pytest
import SimpleITK as sitk

from hilum import load_model
from hilum.errors import RefusalError, ServerUnavailableError
from tests.pacs.helpers import fetch
from tests.support.commands import hilum
from tests.support.dciodvfy import list_errors
from tests.support.gateway import Answer
from tests.support.studies import NAME, THRESHOLD, read_phantom, shows_a_name


def test_findings_join_their_study_once(orthanc, gateway, add_chest, detector, tmp_path):
    scan, scans, out = add_chest(0), tmp_path / "scans", tmp_path / "out"
    hilum("import", orthanc.url, scans, "--last-days", 0)
    options = ["--out", out, "--threshold", THRESHOLD, "--send", gateway.url]
    gateway.rule = lambda r: Answer(409) if b"Measurement Group" in r.body else None
    failed = hilum("predict", detector, scans, *options, status=1)
    assert "1 was not stored" in failed.stderr
    assert not shows_a_name(f"{failed.stdout}{failed.stderr}".encode())

    gateway.rule = lambda request: None
    sent = json.loads(hilum("predict", detector, scans, *options, "--json").stdout)["sent"]
    assert (sent["stored"], sent["already_there"], sent["failures"]) == (1, 1, {})

    source = orthanc.list_instances(SeriesInstanceUID=scan)[0]
    results = orthanc.list_instances(Manufacturer="Hilum*")
    assert sorted(result.Modality for result in results) == ["SEG", "SR"]
    for result in results:
        assert (result.StudyInstanceUID, result.PatientName) == (source.StudyInstanceUID, NAME)
        result.save_as(tmp_path / "result.dcm")
        assert list_errors(tmp_path / "result.dcm") == []

    again = json.loads(hilum("import", orthanc.url, scans, "--last-days", 0, "--json").stdout)
    assert ([series["uid"] for series in again["whole"]], again["copied"]) == ([scan], 0)


def test_only_the_given_scans_results_are_sent(orthanc, add_chest, detector, tmp_path):
    model, out = load_model(detector), tmp_path / "out"
    kept, given = (tmp_path / "made" / add_chest(subset) for subset in (0, 1))
    model.predict_to_folder(kept, out, writers=["dicom"], threshold=THRESHOLD)
    done = model.predict_to_folder(given, out, send=orthanc.url, threshold=THRESHOLD)
    results = orthanc.list_instances(Manufacturer="Hilum*")
    assert {result.PatientID for result in results} == {"P1"}
    assert done.sent.stored == len(results) < len(list(out.rglob("*.dcm")))


def test_a_scan_with_nothing_to_send_is_a_failure(orthanc, phantoms, detector, tmp_path):
    sitk.WriteImage(read_phantom(phantoms, 0), scan := tmp_path / "ct.nii")
    model, out = load_model(detector), tmp_path / "out"
    for _ in ("predicted", "finished already"):
        sent = model.predict_to_folder(scan, out, send=orthanc.url, threshold=THRESHOLD).sent
        assert list(sent.failures.values()) == ["it has no DICOM results, and the log says why"]


def test_an_outage_costs_no_prediction(gateway, add_chest, detector, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_PATIENCE_S", "0")
    model, scan, out = load_model(detector), tmp_path / "made" / add_chest(0), tmp_path / "out"
    with pytest.raises(RefusalError, match="https://HOST/PATH"):
        model.predict_to_folder(scan, out, send="pacs:8042", threshold=THRESHOLD)
    assert not out.exists()

    gateway.rule = lambda request: Answer(503)
    with pytest.raises(ServerUnavailableError, match="results are in"):
        model.predict_to_folder(scan, out, send=gateway.url, threshold=THRESHOLD)
    gateway.rule, model.predict_case = lambda request: None, None
    assert (
        model.predict_to_folder(scan, out, send=gateway.url, threshold=THRESHOLD).sent.stored == 2
    )


def test_a_mask_is_sent_once_wherever_its_scan_lies(orthanc, add_chest, tmp_path):
    model, scan = load_model("graph-cut"), tmp_path / "made" / add_chest(0)
    assert model.predict_to_folder(scan, tmp_path / "a", send=orthanc.url).sent.stored == 1
    fetch(orthanc.url, tmp_path / "copy")
    again = model.predict_to_folder(tmp_path / "copy", tmp_path / "b", send=orthanc.url)
    assert (again.sent.stored, again.sent.already_there) == (0, 1)
