import threading
from contextlib import suppress

import pytest

from hilum.errors import HilumError
from hilum.pipeline.results import DamagedError, ResultStore
from hilum.pipeline.summaries import TrainSummary
from hilum.store import open_store
from tests.support.s3_proxy import proxied


@pytest.fixture
def results(tmp_path):
    return ResultStore(open_store(str(tmp_path / "store")))


def attempt(results, folder, content):
    folder.mkdir()
    (folder / "file").write_text(content)
    return results.upload("step", folder)


def test_files_count_only_once_published_and_the_first_attempt_wins(results, tmp_path):
    first, second = (attempt(results, tmp_path / name, name) for name in ("first", "second"))
    assert results.find("step") is None
    results.publish("step", TrainSummary(diverged=False), first)
    results.publish("step", TrainSummary(diverged=True), second)
    assert (results["step"].files.fetch(results.store, tmp_path) / "file").read_text() == "first"


@pytest.mark.parametrize("content", [b"wrong", b"rig", None])
def test_an_altered_or_missing_file_is_not_used(results, tmp_path, content):
    files = attempt(results, tmp_path / "out", "right")
    results.publish("step", TrainSummary(diverged=False), files)
    key = files.key("file")
    assert results.read(key) == b"right"
    results.store.write(key, content) if content else results.store.delete(key)
    with pytest.raises(HilumError, match=r"/file is missing or was altered.*step/result.json"):
        files.fetch(results.store, tmp_path)
    with pytest.raises(HilumError, match="was altered"):
        results.read(key)


def test_no_byte_of_a_result_can_be_changed_or_lost_unnoticed(results, tmp_path):
    summary = TrainSummary(diverged=False, validation_score=0.25)
    results.publish("step", summary, attempt(results, tmp_path / "out", "right"))
    whole, path = results["step"], tmp_path / "store/step/result.json"
    stored = path.read_bytes()
    for n in range(len(stored)):
        for damaged in (stored[:n], stored[:n] + bytes([stored[n] ^ 1]) + stored[n + 1 :]):
            path.write_bytes(damaged)
            with suppress(DamagedError):
                assert ResultStore(results.store).find("step") == whole


def test_a_bucket_gets_a_results_files_together_and_in_one_request_each(
    bucket, monkeypatch, tmp_path
):
    together, names = threading.Barrier(3, timeout=30), ["a.bin", "b.bin", "c.bin"]
    for name in names:
        (tmp_path / name).write_text(name)

    def wait_for_the_others(request):
        if request.path.endswith(".bin"):
            together.wait()

    with proxied(monkeypatch) as proxy:
        proxy.interfere = wait_for_the_others
        files = ResultStore(store := open_store(bucket)).upload("step", tmp_path)
        assert (files.fetch(store, tmp_path / "copy") / "b.bin").read_text() == "b.bin"
    assert [r.method for r in proxy.requests if r.path.endswith("b.bin")] == ["PUT", "GET"]
