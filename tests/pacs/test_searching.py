"""Queries and paging, against Orthanc and against servers that keep less of the standard."""

from datetime import date, timedelta

import pytest
from pydantic import ValidationError

from hilum.dicomweb import paging
from hilum.errors import HilumError, RefusalError
from hilum.spec.query import Query
from tests.pacs.helpers import fetch, found
from tests.support.exports import body
from tests.support.gateway import Answer
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.studies import NAME, write_study

MORE = {"Warning": "299 pacs: There are 3 additional results that can be requested"}


def ago(days):
    return date.today() - timedelta(days)


@pytest.mark.parametrize("matches", [True, False], ids=["matching", "ignoring"])
def test_keywords_dates_and_days_select_series(gateway, add_study, matches):
    def ignore_keys(request):
        keys = [pair.partition("=")[0] for pair in request.query if pair[:1].isupper()]
        return request.forward(without=keys)

    if not matches:
        gateway.rule = ignore_keys
    one = body(slices=1)
    today = add_study(one, "A", 0, StudyDescription="CT Chest & [low] dose")
    earlier = add_study(
        one, "B", 2, SeriesDescription="Lunge dünn", SpecificCharacterSet="ISO_IR 192"
    )
    old = add_study(one, "C", 40, Modality="MR", PatientName="Other^One")

    assert found(gateway.url, 0) == found(gateway.url, 1) == {today}
    assert found(gateway.url, 2) == found(gateway.url, Modality="CT") == {today, earlier}
    assert found(gateway.url, 60, Modality="MR") == {old}
    assert found(gateway.url, StudyDate=f"{ago(40):%Y%m%d}-{ago(1):%Y%m%d}") == {earlier, old}
    assert found(gateway.url, StudyDate=f"-{ago(3)}") == {old}
    assert found(gateway.url, StudyDate=str(ago(2))) == {earlier}
    assert found(gateway.url, StudyDescription="*Chest & [low]*") == {today}
    assert found(gateway.url, SeriesDescription="*dünn") == {earlier}
    assert found(gateway.url, ModalitiesInStudy="MR") == {old}
    assert found(gateway.url, PatientName=NAME) == {today, earlier}
    assert found(gateway.url, SeriesInstanceUID=f"{today},{old}") == {today, old}
    assert found(gateway.url, PatientID="nobody") == set()


def cap(answer, most, **headers):
    page = answer.json()
    return Answer.of_json(page[:most], **(headers if len(page) > most else {}))


SERVERS = {
    "pages": lambda r: r.forward(),
    "caps in silence": lambda r: cap(r.forward(), 2),
    "caps and warns": lambda r: cap(r.forward(), 2, **MORE),
    "ignores limit": lambda r: r.forward(without=["limit"]),
    "ignores offset": lambda r: r.forward(without=["offset"]),
    "ignores both": lambda r: r.forward(without=["limit", "offset"]),
    "ends with 204": lambda r: a if (a := r.forward()).json() else Answer(204),
}


@pytest.mark.parametrize("server", SERVERS)
def test_every_page_is_read(gateway, add_study, tmp_path, monkeypatch, server):
    monkeypatch.setattr(paging, "PAGE", 3)
    monkeypatch.setattr(paging, "SMALLEST_CAP", 2)
    gateway.rule = lambda request: SERVERS[server](request) if request.is_search else None
    added = {add_study(body(slices=7 if n else 1), f"P{n}") for n in (1, 0, 0, 0, 0)}
    done = fetch(gateway.url, tmp_path / "in")
    assert ({series.uid for series in done.whole}, done.copied) == (added, 11)


@pytest.mark.slow
def test_studies_beyond_orthancs_silent_limit_are_found(tmp_path):
    times = ["000000", "235959.5", *(f"10{minute:02}00.25" for minute in range(24))]
    moments = [*((0, time) for time in times), *((days, "0930") for days in range(1, 15))]
    with Orthanc(program("Orthanc"), tmp_path, LimitFindResults=10) as orthanc:
        added = [
            write_study(tmp_path / f"in/{n}", body(slices=1), f"P{n}", days, StudyTime=time)
            for n, (days, time) in enumerate(moments)
        ]
        orthanc.add(tmp_path / "in")
        assert len(orthanc.call("GET", "dicom-web/studies").json()) < 12
        assert found(orthanc.url, 30) == found(orthanc.url, Modality="CT") == set(added)
        assert found(orthanc.url, StudyDate=str(ago(0))) == set(added[:26])
        assert found(orthanc.url, 3) == set(added[:29])


def test_splitting_ends_where_the_server_matches_no_range(gateway, add_study, monkeypatch):
    monkeypatch.setattr(paging, "SMALLEST_CAP", 2)
    gateway.rule = lambda request: request.forward(without=["StudyDate", "StudyTime"])
    added = {add_study(body(slices=1), f"P{n}", n // 3, StudyTime=f"10150{n}") for n in range(6)}
    assert found(gateway.url, 9) == added
    assert len(gateway.requests) < 40


def test_a_failed_part_of_a_search_hides_no_study(gateway, add_study, monkeypatch):
    def fail_parts(status):
        return lambda r: (
            Answer(status) if any(p.startswith("StudyTime=") for p in r.query) else None
        )

    monkeypatch.setattr(paging, "SMALLEST_CAP", 2)
    added = {add_study(body(slices=1), patient) for patient in "AB"}
    gateway.rule = fail_parts(400)
    assert found(gateway.url, 1) == added
    gateway.rule = fail_parts(500)
    with pytest.raises(HilumError, match="cannot be searched: the server answers 500"):
        found(gateway.url, 1)


def test_a_space_is_percent_encoded(gateway):
    found(gateway.url, StudyDescription="CT +C")
    assert "StudyDescription=CT%20%2BC" in gateway.requests[0].query


def test_a_server_that_withholds_the_next_page_is_refused(gateway, add_study):
    gateway.rule = lambda request: cap(request.forward(without=["offset"]), 1, **MORE)
    add_study(body(slices=1), "A"), add_study(body(slices=1), "B")
    with pytest.raises(RefusalError, match="only a part of the matches"):
        found(gateway.url, 1)


def test_a_capped_list_of_instances_is_completed_from_the_metadata(gateway, add_study, tmp_path):
    def cap_instances(request):
        return cap(request.forward(["offset"]), 5) if request.path.endswith("/instances") else None

    gateway.rule = cap_instances
    add_study()
    assert fetch(gateway.url, tmp_path / "in").copied == 8


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, b"<html>Sign in</html>", {"Content-Type": "text/html"}),
        Answer(404),
        Answer.of_json(["text"]),
        Answer.of_json([{"0020000D": {"Value": ["../up"]}}]),
    ],
)
def test_what_is_no_dicomweb_is_refused_without_the_query(gateway, answer):
    gateway.rule = lambda request: answer
    with pytest.raises(RefusalError, match="cannot be searched") as refusal:
        found(gateway.url, PatientName=NAME)
    assert "Quillfeather" not in str(refusal.value)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "empty query"),
        ({"match": {"modality": "CT"}}, "nearest keyword that it can is 'Modality'"),
        ({"match": {"SliceThickness": "1"}}, "cannot match 'SliceThickness'"),
        ({"match": {"StudyDate": "31.01.2024"}}, "write StudyDate as"),
        ({"match": {"StudyDate": "20241301"}}, "write StudyDate as"),
        ({"match": {"StudyDate": "20240301-20240101"}}, "write StudyDate as"),
        ({"match": {"StudyDate": "20240101"}, "lastDays": 1}, "not both"),
    ],
)
def test_a_query_that_would_not_mean_what_it_says_is_refused(query, message):
    with pytest.raises(ValidationError, match=message):
        Query.model_validate(query)
