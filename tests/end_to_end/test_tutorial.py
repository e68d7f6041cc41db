"""The workstation tutorial's own commands, and what its prose says of them."""

import re
from pathlib import Path

import pytest

from hilum.models.bundle import Bundle
from hilum.runs.catalogue import list_runs
from hilum.runs.registry import ModelRegistry
from hilum.store import open_store
from hilum.tasks.detection.card import DetectionCard
from tests.support.comparing import compared
from tests.support.in_process import files_in
from tests.support.tutorials import follow, is_excerpt, tutorial


def test_the_workstation_tutorial(tmp_path):
    printed = "".join(follow(tutorial("workstation"), tmp_path))
    store = open_store(str(tmp_path / "hilum-store"))
    second, first = list_runs(store)  # gc has taken the partial run

    cached = [step.name for step in first.status.steps if step.cached]
    assert cached == ["preprocess", "train-rfcn-fold0-0.01", "detect-rfcn-fold0"]
    assert all(store.read(f"{step.key}/result.json") for step in first.status.steps)
    prepared = re.findall(r'"scan": "(.*?)".*"prepared"', second.folder.log("preprocess"))
    assert sorted(prepared) == ["phantom-4-0", "phantom-4-1", "phantom-4-2"]

    before, after = (Bundle.load(Path(r.status.model)).of(DetectionCard) for r in (first, second))
    for fold in range(2):
        assert after.card.members[fold].anchors_mm == before.card.members[fold].anchors_mm
        batches = "backbone.stages.0.0.1.num_batches_tracked"
        assert after.weights[fold][batches] == 2 * before.weights[fold][batches] > 0

    promotion = second.status.promotion
    assert promotion.reason in ("GatePassed", "GateFailed")
    assert f"{promotion.outcome} ({promotion.reason}): {promotion.message}" in printed
    best = second if promotion.comparison["verdict"] == "better" else first
    assert ModelRegistry(store).current("lungs").run == best.title
    assert compared(store.uri, "first", "lungs") == compared(store.uri, "first", best.title)

    exported = files_in(tmp_path / "handover")
    assert exported["model.safetensors"] == Path(best.status.model).read_bytes()
    assert {"report.html", "provenance.json"} < exported.keys()
    assert (tmp_path / "marks/phantom-0-0.mrk.json").exists()
    downloaded = files_in(tmp_path / "download")
    scans = {name: content for name, content in downloaded.items() if ".zip" not in name}
    assert scans.items() <= files_in(tmp_path / "scans").items()


@pytest.mark.parametrize("shown", ["CPM 0.9", "CPM", "b\nCPM …", "b\nb"])
def test_output_that_a_page_does_not_match_is_noticed(shown):
    assert is_excerpt("CPM  …\nb", "a\nCPM 0.5\nb")
    assert not is_excerpt(shown, "a\nCPM 0.5\nb")
