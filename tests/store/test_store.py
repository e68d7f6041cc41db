import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hilum.errors import RefusalError, StoreUnavailableError
from hilum.store import open_store, outages
from hilum.store.base import PART_BYTES


@pytest.fixture(params=["folder", "s3", "seaweedfs"])
def store(request):
    fixtures = {"folder": "tmp_path", "s3": "bucket", "seaweedfs": "seaweedfs_bucket"}
    root = request.getfixturevalue(fixtures[request.param])
    return open_store(f"{root}/some prefix")


def test_what_is_written_is_read_listed_and_deleted(store):
    store.write("a/ü +%.txt", b"hello")
    store.write("ab/other", b"")
    assert store.read("a/ü +%.txt") == b"hello"
    assert store.read("a/ü +%.txt", first_bytes=2) == b"he"
    assert store.read("a/ü +%.txt", first_bytes=9) == b"hello"
    assert store.read("ab/other", first_bytes=2) == b""
    assert list(store.entries("a")) == [store.entry("a/ü +%.txt")]
    store.delete("a/ü +%.txt")
    store.delete("a/ü +%.txt")
    assert [entry.key for entry in store.entries()] == ["ab/other"]
    with pytest.raises(FileNotFoundError):
        store.read("a/ü +%.txt")


def test_one_of_many_creators_wins(store):
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda n: store.create("result", bytes([n])), range(6)))
    assert sum(won) == 1
    assert store.read("result") == bytes([won.index(True)])


def test_a_file_in_parts_replaces_another_only_if_asked(store):
    first, second = (bytes([n]) * (PART_BYTES + 1) for n in range(2))
    assert store.stream("big", io.BytesIO(first), len(first), replace=False)
    assert not store.stream("big", io.BytesIO(second), len(second), replace=False)
    assert store.read("big") == first
    assert store.stream("big", io.BytesIO(second), len(second), replace=True)
    assert store.read("big") == second
    assert not list(store.unfinished("", ["big"]))


def test_a_batch_is_discarded_even_if_part_of_it_is_gone(store):
    for key in ("a/gone", "a/ü <&>", "a/last", "b/stays"):
        store.write(key, b"x")
    batch = list(store.inventory("a"))
    store.delete("a/gone")
    store.discard(*batch)
    assert [entry.key for entry in store.entries()] == ["b/stays"]


def test_a_fingerprint_follows_the_content(store):
    for key, content in [("a", b"one"), ("b", b"one"), ("c", b"two")]:
        store.write(key, content)
    a, b, c = map(store.fingerprint, store.entries())
    assert a == b != c


def test_a_large_file_goes_up_and_comes_back(store, tmp_path):
    content = bytes(range(256)) * 50_000  # enough for a multipart upload
    (tmp_path / "big").write_bytes(content)
    store.upload("x/big", tmp_path / "big")
    assert (store.fetch(["x/big"], tmp_path / "scratch") / "x/big").read_bytes() == content


def test_a_listing_goes_past_one_page(bucket):
    store = open_store(bucket)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: store.write(f"k/{n}", b""), range(1050)))
    assert len(list(store.entries("k"))) == 1050


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    open_store(str(tmp_path)).write("elsewhere/scan", b"")
    (tmp_path / "source").mkdir()
    (tmp_path / "source/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "source")
    assert [e.key for e in open_store(f"file://{tmp_path}/source").entries()] == ["link/scan"]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "Check AWS_ACCESS_KEY_ID"),
        ("HILUM_S3_CA_FILE", "", "set HILUM_S3_CA_FILE"),
        ("HILUM_S3_ADDRESSING", "sideways", "HILUM_S3_ADDRESSING=sideways"),
    ],
)
def test_a_wrong_setting_is_named(bucket, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RefusalError, match=message):
        open_store(bucket).read("key")


def test_a_missing_bucket_is_not_taken_for_an_empty_one(bucket):
    with pytest.raises(RefusalError, match="NoSuchBucket"):
        open_store(f"{bucket}-x").read_if_present("key")


def test_another_threads_impatience_ends_no_wait(monkeypatch):
    monkeypatch.setattr(outages, "PAUSE_S", 0)
    inside, release, failures = threading.Event(), threading.Event(), [1, 2]

    def be_impatient():
        with outages.retry_outages(0):
            inside.set()
            release.wait()

    def request():
        if failures:
            raise StoreUnavailableError(f"down {failures.pop()}")
        return "up"

    with outages.retry_outages(60):
        threading.Thread(target=be_impatient).start()
        inside.wait()
        try:
            assert outages.call_with_retries(request) == "up"
        finally:
            release.set()
