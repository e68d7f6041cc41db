import pytest

from hilum.errors import HilumError
from hilum.pipeline.results import Results
from hilum.pipeline.summaries import TrainSummary
from hilum.store import open_store


@pytest.fixture
def results(tmp_path):
    return Results(open_store(str(tmp_path / "store")))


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


def test_an_altered_file_is_not_used(results, tmp_path):
    files = attempt(results, tmp_path / "out", "right")
    results.store.write(files.key("file"), b"wrong")
    with pytest.raises(HilumError, match="was altered"):
        files.fetch(results.store, tmp_path)
