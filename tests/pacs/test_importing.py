"""Importing from a real Orthanc: whole series or none, and only what is missing."""

import json
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk

from hilum.datasets.importing.copying import import_files
from hilum.errors import RefusalError, ServerUnavailableError
from hilum.store import open_store
from hilum.telemetry import log_to
from tests.pacs.helpers import contents, fetch
from tests.support.commands import hilum, refusal
from tests.support.exports import body, cases_in, is_same, scans_in
from tests.support.gateway import Answer
from tests.support.studies import write_study


def retrievals(gateway):
    return sum(request.is_retrieval for request in gateway.requests)


def test_the_command_copies_the_very_files_under_their_uids(orthanc, add_study, tmp_path):
    series, target = add_study(), tmp_path / "in"
    add_study(patient="P2", days_ago=9)
    command = ["import", orthanc.url, target, "--query", "Modality=CT", "--last-days", 1]
    assert f"Series copied to {target}: 1" in hilum(*command).stdout
    assert contents(target) == contents(tmp_path / "made" / series)
    assert {path.parent.name for path in target.rglob("*.dcm")} == {series}
    assert is_same(scans_in(target)[0][0], body())
    again = json.loads(hilum(*command, "--json").stdout)
    assert (again["copied"], again["already_there"]) == (0, 1)


def test_a_bucket_takes_them_too(orthanc, add_study, bucket):
    series = add_study()
    assert fetch(orthanc.url, f"{bucket}/in").copied == 8
    assert [(case.id, len(case.files)) for case in cases_in(f"{bucket}/in")] == [(series, 8)]
    assert fetch(orthanc.url, f"{bucket}/in").copied == 0


def test_a_compressed_scan_stays_as_it_is(orthanc, real_data, tmp_path):
    files = sorted((real_data / "scans/LIDC-IDRI-0001").rglob("*.dcm"))[:3]
    orthanc.add(*files)
    fetch(orthanc.url, tmp_path)
    assert contents(tmp_path) == sorted(file.read_bytes() for file in files) != []


def test_an_interrupted_import_is_not_read_and_resumes(gateway, add_study, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_PATIENCE_S", "0")
    add_study()
    gateway.rule = lambda request: Answer(503) if retrievals(gateway) > 5 else None
    with pytest.raises(ServerUnavailableError):
        fetch(gateway.url, tmp_path / "in")
    with pytest.raises(RefusalError, match="has not finished"):
        cases_in(tmp_path / "in")

    there = len(list((tmp_path / "in").rglob("*.dcm")))
    gateway.rule, gateway.requests = lambda request: None, []
    fetch(gateway.url, tmp_path / "in")
    assert 0 < retrievals(gateway) == 8 - there < 8
    assert is_same(scans_in(tmp_path / "in")[0][0], body())


@pytest.fixture
def halves(orthanc, tmp_path):
    """A series of which the PACS has the first slices, and the files of the others."""
    series = write_study(tmp_path / "late")
    files = sorted((tmp_path / "late").iterdir())
    orthanc.add(*files[:4])
    return series, files[4:]


def arrive_meanwhile(orthanc, files):
    """A rule that stores one more file whenever an instance is fetched."""

    def rule(request):
        if request.is_retrieval and files:
            orthanc.add(files.pop())

    return rule


def test_a_series_that_is_arriving_is_left_for_later(orthanc, gateway, add_study, halves, tmp_path):
    (late, rest), whole = halves, add_study(patient="P2")
    rule = arrive_meanwhile(orthanc, rest)
    gateway.rule = lambda request: rule(request) if late in request.path else None
    done = hilum("import", gateway.url, tmp_path / "in", "--last-days", 0, status=1)
    assert f"{late}: it is still arriving" in done.stderr
    assert [case.id for case in cases_in(tmp_path / "in")] == [whole]
    assert fetch(gateway.url, tmp_path / "in").copied == 8


def test_the_second_listing_waits_for_a_pause_to_end(orthanc, halves, tmp_path, monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_SETTLE_S", "1.5")
    late, rest = halves

    def arrive_during_the_wait(level, event):
        if "still arriving" in event["event"]:
            orthanc.add(*rest)

    with log_to(arrive_during_the_wait):
        assert [one.uid for one in fetch(orthanc.url, tmp_path / "in").arriving] == [late]
    assert contents(tmp_path / "in") == []


def test_a_series_that_has_grown_loses_nothing_and_is_not_read(orthanc, gateway, halves, tmp_path):
    target, (late, rest) = tmp_path / "in", halves
    fetch(orthanc.url, target)
    orthanc.add(rest.pop())
    gateway.rule = arrive_meanwhile(orthanc, rest)
    assert [one.uid for one in fetch(gateway.url, target).arriving] == [late]
    assert len(list(target.rglob("*.dcm"))) == 5

    (tmp_path / "notes.txt").write_text("Another import must not clear the marker.")
    import_files([str(tmp_path / "notes.txt")], open_store(str(target)))
    with pytest.raises(RefusalError, match="has not finished"):
        cases_in(target)
    orthanc.add(*rest)
    assert fetch(orthanc.url, target).copied == 3
    assert is_same(scans_in(target)[0][0], body())


def cut(request, end):
    answer = request.forward()
    return Answer(200, answer.body[:end], answer.headers)


def drop_pixels(request):
    answer = request.forward()
    end = answer.body.rindex(b"\r\n--")
    return Answer(200, answer.body[: end - 100] + answer.body[end:], answer.headers)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda request: Answer(404), "404"),
        (lambda request: Answer(500), "500"),
        (lambda request: cut(request, -300), "breaks off"),
        (drop_pixels, "cut short"),
    ],
)
def test_a_bad_instance_leaves_its_series_out(orthanc, gateway, add_study, tmp_path, fault, cause):
    bad, good = add_study(), add_study(patient="P2")
    instance = orthanc.list_instances(SeriesInstanceUID=bad)[3].SOPInstanceUID
    gateway.rule = lambda request: fault(request) if request.path.endswith(instance) else None
    done = fetch(gateway.url, tmp_path / "in")
    assert list(done.failed) == [bad]
    assert cause in done.failed[bad]
    assert [case.id for case in cases_in(tmp_path / "in")] == [good]


def test_a_series_that_the_server_counts_higher_is_left_out(gateway, add_study, tmp_path):
    def hide_one(request):
        if request.path.endswith(("/instances", "/metadata")):
            every = request.forward(without=["limit", "offset"]).json()
            return Answer.of_json(sorted(every, key=lambda one: one["00080018"]["Value"])[1:])
        return None

    series, gateway.rule = add_study(), hide_one
    failed = fetch(gateway.url, tmp_path / "in").failed
    assert failed == {series: "the server lists 7 of its 8 instances"}


def test_a_server_that_only_sends_uncompressed_is_asked_so(gateway, add_study, tmp_path):
    add_study()
    gateway.rule = lambda r: Answer(406) if "transfer-syntax=*" in r.headers["Accept"] else None
    assert fetch(gateway.url, tmp_path / "in").copied == 8


@pytest.mark.parametrize("tells", [True, False], ids=["in searches", "only in the files"])
def test_hilums_own_results_are_not_fetched(gateway, add_study, tmp_path, tells):
    def hide_manufacturer(request):
        if tells or not request.is_search:
            return None
        results = request.forward().json()
        return Answer.of_json([{k: one[k] for k in one if k != "00080070"} for one in results])

    scan, gateway.rule = add_study(), hide_manufacturer
    add_study(body(slices=1), Manufacturer="Hilum research software")
    done = fetch(gateway.url, tmp_path / "in")
    assert ([series.uid for series in done.whole], done.failed) == ([scan], {})
    assert contents(tmp_path / "in") == contents(tmp_path / "made" / scan)
    assert retrievals(gateway) == (8 if tells else 9)


def test_memory_does_not_grow_with_a_series(orthanc, add_study, tmp_path):
    add_study(sitk.GetImageFromArray(np.zeros((100, 384, 384), np.int16)))
    tracemalloc.start()
    done = fetch(orthanc.url, tmp_path / "in")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < done.copied_bytes / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dicomweb://pacs"], "Say which series"),
        (["dicomweb://pacs", "--query=Modality"], "with a value"),
        (["dicomweb://pacs", "--query=Modalty=CT"], "'Modality'"),
        (["dicomweb://main-pacs", "--last-days=1"], "Set HILUM_DICOMWEB_MAIN_PACS_URL"),
        (["folder", "--last-days=1"], "need a DICOMweb server"),
    ],
)
def test_a_wrong_command_is_refused(tmp_path, arguments, message):
    assert message in refusal("import", *arguments, tmp_path)
