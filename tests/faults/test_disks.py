import errno
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from hilum.datasets.manifest import ScanRecord
from hilum.errors import DiskFullError, HilumError, RefusalError
from hilum.pipeline.failures import classify_error
from hilum.runs.folder import RunFolder
from hilum.steps import preprocess
from hilum.store import open_store
from hilum.tasks.detection.data import ScanPreparer
from hilum.worker.context import Context
from tests.support.commands import hilum, tiny_run
from tests.support.minio import Minio
from tests.support.programs import program


def test_a_store_that_fills_up_is_named_and_holds_only_whole_files(phantoms, small_disk):
    store = small_disk(1)
    message = hilum("run", *tiny_run(phantoms, store), status=1).stderr.partition("hilum: ")[2]
    assert "cannot be written: No space left on device. Make room" in message
    assert not list(store.rglob("*.draft"))
    assert not list(store.glob("steps/preprocess/*/result.json"))


def test_a_full_bucket_is_named(small_disk, tmp_path, monkeypatch):
    (tmp_path / "large").write_bytes(bytes(40 << 20))
    with Minio(program("minio"), tmp_path, data=small_disk(32)) as minio:
        store = open_store(minio.new_bucket(monkeypatch))
        with pytest.raises(DiskFullError):
            store.write("large", bytes(40 << 20))
        # Each part fits, so the server may run out under them and not say why.
        with pytest.raises(HilumError, match=r"Make room|the server's disks"):
            store.upload("large", tmp_path / "large")
        assert list(store.entries()) == []


@pytest.fixture
def prepare_all(clean, own_store, tmp_path, monkeypatch):
    """With a given reader, in a store that has no prepared scans."""
    shutil.rmtree(own_store / "steps/prepare")
    folder, step = RunFolder.from_step_uri(
        f"{own_store}/runs/tiny/{clean['id']}/steps/preprocess.json"
    )
    context = Context(folder, step.model_copy(update={"shards": 1}), tmp_path)
    monkeypatch.setattr(ScanPreparer, "check", lambda *_: None)

    def prepare_all(read):
        shutil.rmtree(own_store / step.key, ignore_errors=True)
        monkeypatch.setattr(ScanPreparer, "prepare", read)
        preprocess.preprocess(replace(context))
        return replace(
            context, step=step.model_copy(update={"needs": {"preprocess": step.key}})
        ).records

    return prepare_all


def reader(*refusals):
    """It refuses that many times, as libraries do on any error, and then reads."""
    left = list(refusals)

    def prepare(*_):
        if left:
            raise RefusalError(left.pop())
        return Mock(), ScanRecord()

    return prepare


def refusals(records):
    return [record.refusal for record in records.values() if record.refusal]


def test_only_a_refusal_that_comes_again_is_kept(prepare_all):
    assert refusals(prepare_all(reader(*["it is damaged"] * 3))) == ["it is damaged"]
    assert refusals(prepare_all(reader())) == ["it is damaged"]


def test_a_failing_disk_is_not_remembered_as_a_damaged_scan(prepare_all, monkeypatch):
    def unreadable(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as failing:
        failing.setattr(preprocess, "hash_file", unreadable)
        with pytest.raises(HilumError, match="cannot be read: Input/output error"):
            prepare_all(reader(*["it is damaged"] * 9))
    with pytest.raises(OSError, match="No space") as raised:
        prepare_all(reader(*["it is damaged (No space left on device)"] * 9))
    assert classify_error(raised.value).reason == "DiskFull"
    assert refusals(prepare_all(reader())) == []
