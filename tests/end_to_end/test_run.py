import csv
import re
from pathlib import Path

import pytest
import SimpleITK as sitk
from playwright.sync_api import sync_playwright

from hilum.models.bundle import Bundle
from hilum.tasks.detection.card import DetectionCard
from tests.support.commands import executed, hilum, hilum_json, refusal
from tests.support.seen import seen_among


def test_two_members_and_two_folds_give_a_pooled_ensemble_score(run, phantoms):
    metrics = run["metrics"]
    assert list(metrics["models"]) == ["a", "b", "ensemble"]
    assert (metrics["folds"], metrics["scans"], metrics["nodules"]) == (2, 4, 20)
    assert metrics["cpm"] == metrics["models"]["ensemble"]["cpm"] > 0.1
    assert metrics["models"]["a"]["proposal_cpm"] > 0.1

    rescored = hilum_json(
        *("froc", Path(run["model"]).with_name("detections.csv")),
        *("--annotations", phantoms / "annotations.csv", "--scans", phantoms / "seriesuids.csv"),
        *("--excluded", phantoms / "annotations_excluded.csv"),
    )
    assert rescored["sensitivity"] == metrics["sensitivity"]


def test_the_model_merges_all_folds_and_calls_its_score_an_estimate(run):
    card = Bundle.load(Path(run["model"])).of(DetectionCard).card
    assert len({member.trained_as for member in card.members}) == 4
    assert card.score.is_estimate
    assert card.score.value == pytest.approx(run["metrics"]["cpm"])


def test_no_member_has_seen_the_scans_that_it_is_scored_on(run, arguments, store):
    folds = {fold["name"]: fold for fold in hilum_json("plan", *arguments)["folds"]}
    for name, fold in folds.items():
        step = next(s for s in run["steps"] if s["name"].startswith(f"train-a-{name}"))
        (path,) = (store / step["key"]).glob("*/model.safetensors")
        scans = [f"phantom-{n}-0" for n in range(4)]
        seen = seen_among(Bundle.load(path).of(DetectionCard).card.members[0], scans)
        assert sorted(seen + fold["test"]) == scans


def test_running_again_only_indexes(run, arguments):
    assert executed(hilum_json("plan", *arguments)) == ["index"]
    again = hilum_json("run", *arguments)
    assert executed(again) == ["index"]
    assert (again["model"], again["metrics"]) == (run["model"], run["metrics"])


def test_a_run_is_read_back_from_the_store(run, store, tmp_path):
    this_run = [f"tiny/{run['id']}", "--store", store]
    assert hilum_json("status", *this_run) == run
    assert f"CPM {run['metrics']['cpm']:.3f}" in hilum("status", *this_run).stdout
    assert [scan["accepted"] for scan in hilum_json("status", *this_run, "--scans")] == [True] * 4
    logs = hilum("logs", *this_run, "--step", "train-b").stdout
    assert "validated" in logs
    assert "train-a" not in logs
    hilum("report", *this_run, "--out", tmp_path / "r.html")
    assert (tmp_path / "r.html").read_bytes() == Path(run["report"]).read_bytes()
    assert "tiny" in refusal("status", "tinny", "--store", store).partition("It has: ")[2]


def test_the_table_of_nodules_agrees_with_the_marks_and_the_scans(run, phantoms):
    def read(file):
        return list(csv.DictReader(file.read_text().splitlines()))

    nodules = read(Path(run["report"]).with_name("nodule-scores.csv"))
    marks = read(Path(run["model"]).with_name("detections.csv"))
    assert len(nodules) == 20
    found = [row for row in nodules if row["result"] == "found"]
    assert 0 < len(found) == run["metrics"]["operating_point"]["found"]
    for row in found:
        ranked = sorted(float(m["probability"]) for m in marks if m["seriesuid"] == row["scan"])
        assert ranked[-int(row["rank"])] == float(row["score"])
        image = sitk.ReadImage(next(phantoms.rglob(f"{row['scan']}.mhd")))
        voxel = image.TransformPhysicalPointToIndex([float(row[f"{axis}_mm"]) for axis in "xyz"])
        assert int(row["slice"]) == voxel[2] + 1
    scans = read(Path(run["report"]).with_name("scan-scores.csv"))
    assert sum(float(row["cpm"]) for row in scans) / 4 == pytest.approx(run["metrics"]["cpm"], 1e-4)


def test_the_methods_paragraph_has_what_was_done_and_nothing_else(run):
    text = Path(run["report"]).with_name("methods.txt").read_text()
    for done in (
        "4 scans of 4 patients",
        "2-fold",
        "1 epoch of 300 steps",
        "“a” and “b”",
        "Phantoms",
    ):
        assert done in text
    # One epoch mines nothing, and four patients have no interval and no groups.
    assert not re.search("mined|pasted|bootstrap|permutation|early stopping|chosen among", text)


def test_the_report_is_whole_in_a_browser_with_no_other_file(run, chromium):
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(run["report"]).as_uri())

        assert requests == [page.url]
        assert page.inner_text("h1") == "tiny"
        assert "4 patients with nodules" in page.inner_text("#small")
        assert re.search(r"phantom-\d-0, slice \d+", page.inner_text(".hits figcaption"))
        assert page.inner_text("#cpm") == f"CPM {run['metrics']['cpm']:.3f}"
        assert page.inner_text(".warning") == "Phantoms <script>alert(1)</script>"
        assert page.locator("#scans tbody tr").count() == 4
        assert page.locator(".plot").count() == 3
        assert page.locator(".hits figure").count() > 0
        assert page.locator(".false figure").count() == 8
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
