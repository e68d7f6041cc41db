"""What other S3 servers do, provoked by a proxy in front of a real one."""

import io
from datetime import timedelta

import pytest

from hilum.datasets.importing.copying import import_files
from hilum.errors import HilumError, RefusalError, StoreUnavailableError
from hilum.runs.gc.deletion import collect_garbage
from hilum.runs.gc.retention import RetentionPolicy
from hilum.store import open_store, outages, s3
from hilum.store.base import PART_BYTES
from hilum.store.s3_errors import raise_first_error, translate_errors
from tests.support.minio import connect, new_bucket
from tests.support.s3_proxy import proxied
from tests.support.stores import keys_in, lay_run

BIG = bytes(range(256)) * (PART_BYTES // 256 + 1)
CONFLICT = (409, "ConditionalRequestConflict")


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(s3, "CONFLICT_PAUSES_S", (0, 0))
    monkeypatch.setattr(outages, "PAUSE_S", 0)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # boto3's own retries take seconds


def send_big(store):
    return store.stream("big", io.BytesIO(BIG), len(BIG), replace=False)


def completed_upload(request):
    return request.method == "POST" and request.path.partition("uploadId=")[2]


def ignore_condition(request):
    request.headers.pop("if-none-match", None)


def test_a_server_that_ignores_conditions_is_refused_before_anything_is_written(
    bucket, proxy, phantoms
):
    proxy.interfere = ignore_condition
    store = open_store(bucket)
    store.write("result", b"first")
    for act in (
        lambda: store.create("result", b"second"),
        lambda: send_big(store),
        lambda: lay_run(store, "run", "a"),
        lambda: import_files([str(phantoms)], store),
    ):
        with pytest.raises(RefusalError, match="ignores conditional writes"):
            act()
    assert (keys_in(store), store.read("result")) == ({"result"}, b"first")


def test_the_proof_costs_one_request(bucket, proxy):
    open_store(bucket).require_conditional_writes()
    proxy.requests.clear()
    store = open_store(bucket)
    assert all(store.create(key, b"") for key in "abc")
    assert len(proxy.requests) == 3 + 1


def test_a_server_that_ignores_conditions_on_parts_overwrites_nothing(bucket, proxy):
    proxy.interfere = lambda request: (
        ignore_condition(request) if completed_upload(request) else None
    )
    (store := open_store(bucket)).write("big", b"first")
    assert not send_big(store)
    assert store.read("big") == b"first"


def test_an_upload_that_met_a_conflict_is_made_anew(bucket, proxy):
    spoilt = []

    def spoil_the_first(request):
        if upload := completed_upload(request):
            spoilt.append(upload)
        return CONFLICT if upload and upload == spoilt[0] else None

    proxy.interfere = spoil_the_first
    assert send_big(store := open_store(bucket))
    assert store.read("big") == BIG
    assert not list(store.unfinished("", ["big"]))


@pytest.mark.parametrize("write", [send_big, lambda store: store.create("small", b"")])
def test_conflicts_without_end_are_given_up(bucket, proxy, write):
    (store := open_store(bucket)).require_conditional_writes()
    proxy.interfere = lambda request: CONFLICT if "if-none-match" in request.headers else None
    with pytest.raises(HilumError, match="being written by another process"):
        write(store)
    assert not list(store.unfinished("", ["big"]))


def test_a_bucket_with_object_lock_takes_every_kind_of_write(minio, monkeypatch, tmp_path):
    def demand_a_checksum(request):  # as Amazon does, and MinIO then verifies it
        has_body = request.method == "PUT" or "?delete" in request.path
        return (
            (400, "InvalidRequest") if has_body and "content-md5" not in request.headers else None
        )

    bucket = new_bucket(minio.variables, monkeypatch, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
    connect().put_object_lock_configuration(
        Bucket=bucket.removeprefix("s3://"),
        ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule},
    )
    with proxied(monkeypatch) as proxy:
        proxy.interfere, store = demand_a_checksum, open_store(bucket)
        assert send_big(store)
        for name, content in {"small": b"x", "large": BIG}.items():
            (tmp_path / name).write_bytes(content)
            store.upload(name, tmp_path / name)
            assert store.read(name) == content
        assert [store.create("result", b"x") for _ in range(2)] == [True, False]
        store.discard(*store.inventory(""))
        assert not keys_in(store)


def test_a_request_that_timed_out_is_sent_again(bucket, proxy):
    proxy.interfere = lambda _: (400, "RequestTimeout") if len(proxy.requests) < 4 else None
    store = open_store(bucket)
    with outages.retry_outages(60):
        store.write("key", b"late")
    assert store.read("key") == b"late"


@pytest.mark.parametrize("method", ["read", "entry"])
def test_work_goes_on_once_expired_credentials_are_renewed(
    bucket, proxy, monkeypatch, tmp_path, method
):
    def save_key(name):
        lines = ["[default]", f"aws_access_key_id={name}", "aws_secret_access_key=secret"]
        (tmp_path / "credentials").write_text("\n".join(lines))

    open_store(bucket).write("key", b"content")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    save_key("stale")
    look = getattr(open_store(bucket), method)
    proxy.interfere = lambda r: (
        (400, "ExpiredToken") if "stale" in r.headers["authorization"] else None
    )
    with pytest.raises(StoreUnavailableError, match=r"credentials have expired\. Renew them"):
        look("key")
    save_key("fresh")
    with outages.retry_outages(5):
        assert look("key")


def test_gc_deletes_many_objects_with_few_requests(bucket, proxy):
    store = open_store(bucket)
    lay_run(store, "kept", "a")
    needed = keys_in(store)
    lay_run(store, "old", "abcdefghijkl")
    proxy.requests.clear()
    garbage = collect_garbage(store, RetentionPolicy(["old"], grace=timedelta(0)))
    assert (
        sum(r.method in ("POST", "DELETE") for r in proxy.requests) < 15 < len(garbage.objects) / 3
    )
    assert keys_in(store) == needed


def test_an_object_that_a_batch_could_not_delete_is_an_error():
    errors = [{"Key": "a", "Code": "NoSuchKey"}, {"Key": "b", "Code": "AccessDenied"}]
    with pytest.raises(RefusalError, match="AccessDenied"), translate_errors("s3://bucket/a"):
        raise_first_error({"Errors": errors, "ResponseMetadata": {"HTTPStatusCode": 200}})
