"""A report points to the site whose scans are degraded, and the export has a paper's material."""

import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from hilum.formats.tables import write_table
from hilum.runs.export import export_run
from hilum.runs.folder import RunFolder
from hilum.spec.loading import load_run
from hilum.store import open_store
from tests.support.browser import opened
from tests.support.commands import TINY_RUN
from tests.support.in_process import executed_here, files_in, predict_here, run_here, train_here

SITES = ["North", "=1+1 <b>Bay</b> $x$", "South"]
WIDEST_OVERFLOW = """Math.max(...[...document.querySelectorAll('html, .scroll')]
    .map(box => box.scrollWidth - box.clientWidth))"""
SETTINGS = [
    "detection=null",
    "split={testShare: 0.6, validationShare: 0.1}",
    "segmentation={preprocessing: {sizePixels: 32}, models: [{kind: unet, channels: [8, 16]}]}",
    "training={epochs: 1, stepsPerEpoch: 150, batchSize: 8, warmupSteps: 5, learningRates: [0.01]}",
]


def write_labels(folder, prefix="patient"):
    files = sorted((folder / "images").iterdir())
    rows = [
        [file, f"masks/{file.stem}.png", f"{prefix}{n}", SITES[n % 3], 35 + n % 50, f"Quill{n}"]
        for n, file in enumerate(file.relative_to(folder) for file in files)
    ]
    header = ["image", "mask", "patient", "site", "age", "called"]
    (folder / "labels.csv").write_text(write_table(header, rows))
    return folder


def write_discs(folder, seed):
    rng, (y, x) = np.random.default_rng(seed), np.indices((32, 32))
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for n in range(90):
        disc = np.hypot(x - rng.uniform(10, 22), y - rng.uniform(10, 22)) < rng.uniform(5, 9)
        grey = np.where(disc, 190, 60) + rng.normal(0, 25, disc.shape)
        Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(folder / f"images/{n:02}.png")
        Image.fromarray(255 * disc.astype(np.uint8)).save(folder / f"masks/{n:02}.png")
    return write_labels(folder, f"patient-{seed}-")


def degrade_second_site(folder):
    """Add noise that is coarse enough to outlast resizing, and as strong as the image varies."""
    rng = np.random.default_rng(0)
    for file in sorted((folder / "images").iterdir())[1::3]:
        values = np.array(Image.open(file))
        noise = np.kron(rng.normal(0, values.std(), (32, 32)), np.ones([len(values) // 32] * 2))
        noisy = (values + noise).clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
        Image.fromarray(noisy.astype(values.dtype)).save(file)
    return folder


def list_weak(status):
    return [(one["column"], one["group"]) for one in status.metrics["weak_groups"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def trained(folder):
    return train_here(TINY_RUN, write_discs(folder / "discs", 0), folder / "store", *SETTINGS)


def test_without_a_weakness_no_group_is_marked(trained):
    assert trained.metrics["dice"] > 0.8
    assert list_weak(trained) == []
    assert "No group does worse" in Path(trained.report).read_text()
    assert list(trained.metrics["models"]) == [
        "db-unet"
    ]  # no lung baselines, as discs are no lungs


def test_a_scored_prediction_points_to_the_degraded_site(trained, folder, chromium):
    source = degrade_second_site(write_discs(folder / "new", 1))
    scored = predict_here(trained.model, source, folder / "store")
    assert list_weak(scored) == [("site", SITES[1])]
    with opened(chromium, scored.report) as page:
        page.set_viewport_size({"width": 1200, "height": 800})
        assert page.inner_text("#weak b") == f"site: {SITES[1]}"
        assert page.inner_text("#groups .weak td") == SITES[1]
        assert "too few" in page.inner_text("#groups tr.quiet")
        assert page.evaluate(WIDEST_OVERFLOW) == 0
        methods = page.inner_text("#methods-text")
    assert "existing model" in methods
    assert "was trained" not in methods
    groups = Path(scored.report).with_name("group-scores.csv").read_text().splitlines()
    assert [r["group"] for r in csv.DictReader(groups) if r["verdict"] == "worse"] == [
        f"'{SITES[1]}"
    ]
    assert not [name for name, data in files_in(folder / "store").items() if b"Quill" in data]


def test_a_changed_column_makes_only_the_report_again(trained, folder, tmp_path):
    source = shutil.copytree(folder / "discs", tmp_path / "discs")
    run_here(source, folder / "store", *SETTINGS)
    (source / "labels.csv").write_text((source / "labels.csv").read_text().replace("North", "Hill"))
    again = run_here(source, folder / "store", *SETTINGS)
    assert executed_here(again) == ["index", "evaluate"]
    assert "Hill" in Path(again.report).read_text()


def test_an_export_has_figures_tables_and_a_spec_that_runs(trained, folder, tmp_path):
    run = RunFolder.find(open_store(str(folder / "store")), f"tiny/{trained.id}")
    figures = [name for name in export_run(run, tmp_path) if name.startswith("figures/")]
    assert figures == ["figures/groups.svg", "figures/training-db-unet.svg"]
    assert Path(trained.report).read_text().count("image/svg+xml") == len(figures)
    assert SITES[1] in "".join(ElementTree.parse(tmp_path / figures[0]).getroot().itertext())

    cohort = csv.DictReader((tmp_path / "cohort.csv").read_text().splitlines())
    patients = next(row for row in cohort if row["characteristic"] == "Patients")
    counts = [int(patients[part]) for part in ("training", "validation", "test")]
    assert (sum(counts), counts[2]) == (90, trained.metrics["patients"])
    assert (tmp_path / "scan-scores.csv").read_text().count("\n") == 1 + counts[2]

    full = tmp_path / "full-spec.yaml"
    assert load_run(full, [], None).spec == run.run().spec
    assert all(line in full.read_text() for line in ("minReaders: 1", "weightDecay: 0.01"))


def test_a_run_on_real_lungs_points_to_the_degraded_site_alone(real_data, tmp_path):
    def train(*changes):
        return train_here(TINY_RUN, source, tmp_path / "store", *SETTINGS, *changes)

    source = tmp_path / "lungs"
    for name in ("images", "masks"):
        shutil.copytree(real_data / "lungs" / name, source / name, copy_function=shutil.copyfile)
    write_labels(source)
    clean = train()
    assert (list_weak(clean), "threshold" in clean.metrics["models"]) == ([], True)
    degrade_second_site(source)
    assert list_weak(train("segmentation.lungBaselines=false")) == [("site", SITES[1])]
