"""Prediction runs that read a real Orthanc night after night."""

from pathlib import Path

import pytest
import SimpleITK as sitk
from pydicom.uid import generate_uid

from hilum.errors import HilumError, RefusalError
from hilum.estimates.preview import Preview
from hilum.runs.folder import RunFolder
from hilum.runs.specs import load_spec
from hilum.store import open_store
from tests.support.commands import ROOT
from tests.support.dciodvfy import list_errors
from tests.support.exports import body
from tests.support.gateway import Answer
from tests.support.in_process import InProcessRunner, executed_here, files_in
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.studies import THRESHOLD, read_phantom, shows_a_name, write_study

NIGHTLY = ROOT / "jobs/predict-nightly.yaml"


class Nights:
    def __init__(self, detector, store):
        self.store = open_store(str(store))
        self._settings = [
            f"prediction.model={detector}",
            f"prediction.threshold={THRESHOLD}",
            "resources={device: cpu, preprocessShards: 1, predictShards: 1}",
        ]

    def load(self, *changes):
        return load_spec(NIGHTLY, None, [*self._settings, *changes])

    def run(self, *changes):
        return InProcessRunner(self.load(*changes), self.store).run()

    def read_only(self, *changes):
        return self.run("prediction.send=null", *changes)


@pytest.fixture
def nights(gateway, detector, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_PACS_URL", gateway.url)
    monkeypatch.setenv("HILUM_DICOMWEB_PACS_SETTLE_S", "0")
    monkeypatch.setenv("HILUM_DICOM_DESTINATION", str(tmp_path / "dicom"))
    return Nights(detector, tmp_path / "nights")


def scans_of(status):
    rows = Path(status.predictions, "detections.csv").read_text().splitlines()[1:]
    return {row.partition(",")[0] for row in rows}


def list_results(orthanc):
    return {tags.SOPInstanceUID for tags in orthanc.list_instances(Manufacturer="Hilum*")}


def test_findings_go_back_and_names_stay_out_of_the_store(nights, add_chest, orthanc):
    scan = add_chest(0)
    first = nights.run()
    assert "2 DICOM files were sent" in first.remark
    assert len(sent := list_results(orthanc)) == 2
    files = list(Path(first.dicom).rglob("*.dcm"))
    assert [list_errors(file) for file in files] == [[], []]
    assert all(shows_a_name(file.read_bytes()) for file in files)

    # This query matches Hilum's own series too.
    second = nights.run("data.query.match={PatientID: P0}")
    assert (scans_of(second), list_results(orthanc)) == ({scan}, sent)
    assert second.remark.startswith("1 series match")
    assert second.remark.endswith("It had 2 already.")
    for name, content in files_in(nights.store.uri).items():
        assert not shows_a_name(name.encode() + content), name


def test_the_cache_hides_no_failed_send_and_no_new_destination(
    nights, add_chest, orthanc, gateway, tmp_path, monkeypatch
):
    add_chest(0)
    gateway.rule = lambda r: Answer(409) if b"Measurement Group" in r.body else None
    with pytest.raises(HilumError, match="1 was not stored") as error:
        nights.run()
    assert (error.value.reason, len(list_results(orthanc))) == ("SendFailed", 1)

    gateway.rule = lambda request: None
    again = nights.run()
    assert (executed_here(again), len(list_results(orthanc))) == (["index", "deliver"], 2)

    (tmp_path / "viewer").mkdir()
    with Orthanc(program("Orthanc"), tmp_path / "viewer") as viewer:
        monkeypatch.setenv("HILUM_DICOMWEB_VIEWER_URL", viewer.url)
        nights.run("prediction.send=dicomweb://viewer")
        assert list_results(viewer) == list_results(orthanc)


def test_results_can_be_written_and_not_sent(nights, add_chest, orthanc, tmp_path):
    source = tmp_path / "made" / add_chest(0)
    done = nights.read_only(f"data={{source: {source}}}", "prediction.writers=[dicom]")
    assert (len(files_in(done.dicom)), list_results(orthanc)) == (2, set())
    assert not list(Path(nights.store.uri).rglob("*.dcm"))


@pytest.mark.slow
def test_a_masks_dicom_stays_out_of_the_store_by_either_name(nights, add_chest, pins, detector):
    add_chest(0)
    model = str(detector).replace(pins["models"]["detection"], pins["models"]["segmentation"])
    changes = f"prediction={{model: {model}, writers: [dicom-seg]}}"
    done = nights.run(changes)
    assert not list(Path(nights.store.uri).rglob("*.dcm"))
    assert len(files_in(done.dicom)) == 1


@pytest.mark.slow
def test_a_run_that_has_nothing_to_send_of_a_scan_fails(nights, phantoms, tmp_path):
    (source := tmp_path / "nifti").mkdir()
    sitk.WriteImage(read_phantom(phantoms, 0), source / "ct.nii")
    with pytest.raises(HilumError, match="ct: it has no DICOM results") as error:
        nights.run(f"data={{source: {source}, allowRefused: true}}")
    assert error.value.reason == "SendFailed"


def test_the_example_makes_up_for_nights_that_failed(nights, add_study):
    add_study(days_ago=3, BodyPartExamined="CHEST")
    plan = Preview.of(nights.load("prediction.send=null"), nights.store)
    assert "1 series matches the query." in plan.manifest.notes


def test_each_run_reads_what_matches_now(nights, add_chest, gateway):
    first = add_chest(0)
    assert scans_of(nights.read_only()) == {first}

    second, gateway.requests = add_chest(1, days_ago=1), []
    plan = Preview.of(nights.load("prediction.send=null"), nights.store)
    assert list(plan.manifest.cases) == [first]
    assert "leaves out the 1 that no run has fetched" in " ".join(plan.manifest.notes)
    both = nights.read_only()
    assert scans_of(both) == {first, second}
    assert both.remark.startswith("2 series match the query. 2 of 2 scans have a result.")
    assert not any(first in request.path for request in gateway.requests if request.is_retrieval)
    assert scans_of(nights.read_only("data.query.lastDays=0")) == {first}


def test_a_night_without_a_scan_is_complete(nights, add_study):
    done = nights.run()
    assert (done.phase, done.remark) == ("Complete", "0 series match the query.")
    assert Preview.of(nights.load("prediction.send=null"), nights.store).manifest.cases == {}
    with pytest.raises(RefusalError, match="had no scans"):
        RunFolder.find(nights.store, "predict-nightly").outcome()

    scout = {"BodyPartExamined": "CHEST", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    add_study(body(slices=1), **scout)
    assert "1 series matches the query. None is a scan" in nights.read_only().remark
    add_study(BodyPartExamined="CHEST")
    assert "None is a scan" in nights.read_only("data.series.descriptions=[lung]").remark


def test_a_series_that_cannot_be_fetched_is_never_dropped_in_silence(nights, add_chest, gateway):
    bad = add_chest(0)
    gateway.rule = lambda r: Answer(404) if r.is_retrieval and bad in r.path else None
    with pytest.raises(HilumError, match=f"1 could not be fetched: {bad}") as error:
        nights.read_only()
    assert error.value.reason == "FetchFailed"
    good = add_chest(1)
    with pytest.raises(HilumError, match="could not be fetched"):
        nights.read_only("data.allowRefused=false")
    done = nights.read_only()
    assert scans_of(done) == {good}
    assert f"1 could not be fetched: {bad} (the server answers 404 Not Found)." in done.remark


def test_a_series_that_is_arriving_waits_for_a_later_run(nights, orthanc, gateway, tmp_path):
    write_study(tmp_path / "late", BodyPartExamined="CHEST")
    first, *others = (tmp_path / "late").iterdir()
    orthanc.add(first)
    gateway.rule = lambda request: orthanc.add(*others) if request.is_retrieval else None
    done = nights.run()
    assert (done.phase, done.predictions) == ("Complete", None)
    assert done.remark.endswith("1 is still arriving, and left for a later run.")


def test_no_series_is_chosen_while_another_of_its_study_arrives(
    nights, add_study, orthanc, gateway, tmp_path
):
    study = {"StudyInstanceUID": generate_uid(), "BodyPartExamined": "CHEST"}
    add_study(**study)
    late = write_study(tmp_path / "late", **study)
    first, *others = (tmp_path / "late").iterdir()
    orthanc.add(first)
    gateway.rule = lambda r: orthanc.add(*others) if r.is_retrieval and late in r.path else None
    done = nights.run()
    assert (done.phase, done.predictions) == ("Complete", None)
    assert done.remark.endswith("1 more waits for the rest of a study.")


def test_dicom_files_may_not_go_into_the_store(nights, monkeypatch):
    monkeypatch.setenv("HILUM_DICOM_DESTINATION", nights.store.uri_for("dicom"))
    with pytest.raises(RefusalError, match="within the store"):
        nights.read_only()
