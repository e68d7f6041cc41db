"""Names, export and gc, on a copy of a real run's store."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hilum.cli import app
from hilum.errors import HilumError, RefusalError
from hilum.models.bundle import Bundle
from hilum.runs.folder import RunFolder
from hilum.runs.stored_models import find_model
from hilum.spec.loading import load_run
from hilum.store import open_store
from tests.support.commands import hilum
from tests.support.in_process import files_in
from tests.support.stores import assert_whole, keys_in


@pytest.fixture
def own(run, store, tmp_path):
    return open_store(str(shutil.copytree(store, tmp_path / "store")))


@pytest.fixture
def ask(own):
    def in_this_process(*arguments):
        words = [*map(str, arguments), "--store", own.uri, "--json"]
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)

    return in_this_process


@pytest.fixture
def title(run):
    return f"tiny/{run['id']}"


def test_an_export_is_complete_and_predicts_with_no_store(run, own, ask, title, phantoms, tmp_path):
    out = tmp_path / "new" / "export"
    files = ask("export", title, out)["files"]
    assert sorted(files) == sorted(files_in(out))
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=out, check=True)
    pooled = Path(run["model"]).with_name("detections.csv")
    for original in (Path(run["model"]), Path(run["report"]), pooled):
        assert (out / original.name).read_bytes() == original.read_bytes()
    assert load_run(out / "spec.yaml", [], None) == RunFolder.find(own, title).run()
    provenance = json.loads((out / "provenance.json").read_text())
    assert provenance["model"]["digest"] == Bundle.load(out / "model.safetensors").digest()

    scan, nowhere = min(phantoms.rglob("*.mhd")), tmp_path / "no-store"
    hilum("predict", out / "model.safetensors", scan, "--out", tmp_path / "a", "--store", nowhere)
    assert not nowhere.exists()
    assert (tmp_path / "a/detections.csv").read_text().count(scan.stem) > 0


@pytest.mark.parametrize("exists", [False, True])
def test_an_export_is_never_half_written_or_overwritten(
    run, store, own, ask, title, exists, tmp_path
):
    (parent := tmp_path / "exports").mkdir()
    out = parent / "out"
    if exists:
        out.mkdir()
    report = own.root / Path(run["report"]).relative_to(store)
    report.write_text("altered")
    with pytest.raises(HilumError, match=r"report\.html is missing or was altered"):
        ask("export", title, out)
    assert list(parent.rglob("*")) == [out] * exists

    shutil.copy(run["report"], report)
    ask("export", title, out)
    (out / "report.html").write_text("with my notes")
    with pytest.raises(RefusalError, match="already holds"):
        ask("export", title, out)
    assert (out / "report.html").read_text() == "with my notes"


def test_a_stable_name_hides_a_run_of_that_name_and_outlives_it(run, own, ask, title, tmp_path):
    whole = Bundle.load(Path(run["model"]))
    card = whole.card.model_copy(update={"members": whole.card.members[:1]})
    (part := Bundle(card, whole.weights[:1])).save(tmp_path / "part.safetensors")
    ask("names", "set", "tiny", title)
    assert ask("export", "tiny", tmp_path / "named")["run"] == title
    assert [row["run"] for row in ask("runs") if row["model_names"] == ["tiny"]] == [title]

    ask("names", "set", "tiny", tmp_path / "part.safetensors", "--why", "faster")
    assert find_model("tiny", own).digest() == part.digest()
    assert find_model(title, own).digest() == whole.digest()
    with pytest.raises(RefusalError, match="The model alone is"):
        ask("export", "tiny", tmp_path / "other")

    assert title in ask("gc", "*", "--grace=0", "--yes")["runs"]
    assert ask("names", "back", "tiny")["run"] == title
    assert find_model("tiny", own).digest() == whole.digest()
    assert [move["how"] for move in ask("names", "history", "tiny")] == ["set", "set", "back"]


def test_gc_knows_all_that_a_real_run_needs_and_all_that_it_wrote(run, own, ask, title):
    if others := [row["run"] for row in ask("runs") if row["run"] != title]:
        ask("gc", *others, "--grace=0", "--yes")
    assert_whole(own)
    assert ask("status", title) == run

    RunFolder.find(own, title).note_deletion()
    assert [(row["phase"], row["deleted"]) for row in ask("runs")] == [("Complete", True)]
    before, shown = keys_in(own), ask("gc", "--deleted")
    assert keys_in(own) == before
    assert ask("gc", "--deleted", "--yes") == shown | {"removed": True}
    assert not [key for key in keys_in(own) if key.startswith(("runs/", "steps/"))]
