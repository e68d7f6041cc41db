"""The ends of a run's patience. test_ordeal.py has the outage that is ridden out."""

import os

import pytest

from tests.support.commands import hilum, tiny_run
from tests.support.minio import Minio
from tests.support.programs import program
from tests.support.watched_run import Running


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # boto3's own retries would only add time
    with Minio(program("minio"), tmp_path) as minio:
        yield minio, minio.new_bucket(monkeypatch)


def test_a_store_that_stays_down_is_named_and_only_a_run_under_way_waits(server, phantoms):
    minio, bucket = server
    environment = os.environ | {"HILUM_STORE_PATIENCE_S": "3"}
    run = Running(*tiny_run(phantoms, bucket), environment=environment)
    run.processes("main", "preprocess")
    minio.kill()
    assert "preprocess: s3://" in (message := run.end())
    assert "Check the server" in message
    assert run.events("waiting for the store")[-1]["step"] == "preprocess"

    at_once = hilum("run", *tiny_run(phantoms, bucket), status=1).stderr
    assert "Check the server" in at_once
    assert "waiting" not in at_once
