"""Whole scans, shortcuts and doubt, in runs whose members are frozen and so need no training."""

import csv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from hilum import load_model
from tests.support.browser import opened
from tests.support.comparing import compared
from tests.support.images import chest_picture, planted, save
from tests.support.in_process import executed_here, files_in, predict_here, run_here

FROZEN = [
    "detection=null",
    "split={}",
    "classification.preprocessing={sizePixels: 64, mostSlices: 40}",
    "classification.models=[{name: a, backbone: test_resnet, weights: random, fineTune: false}]",
]


def read_rows(table):
    with Path(table).open() as file:
        return list(csv.DictReader(file))


def write_pictures(folder, *, has_lesions=True, has_marks=False):
    rng = np.random.default_rng(0)
    for patient in range(80):
        for number in range(2):
            picture = chest_picture(rng, has_lesions and patient % 2)
            if has_marks and patient % 2:
                picture[1:7, 1:7] = 255
            save(folder / ("clear", "ill")[patient % 2] / f"p{patient}" / f"{number}.png", picture)
    return folder


def write_volume(path, rng, is_ill):
    """Return the 2 of its 40 slices that have a lesion. Each scan has a noise level of its own."""
    lesions = rng.choice(40, 2, replace=False) if is_ill else []
    slices = np.array([chest_picture(rng, z in lesions) for z in range(40)])
    hu = slices / 255 * 1500 - 1350 + rng.normal(0, rng.uniform(0, 60), slices.shape)
    image = sitk.GetImageFromArray(hu.astype(np.int16))
    image.SetSpacing([5, 5, 5])
    path.parent.mkdir(parents=True)
    sitk.WriteImage(image, path)
    return {str(z) for z in lesions}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="module")
def honest(pictures, store):
    return run_here(pictures, store, *FROZEN)


def test_attention_finds_the_two_slices_that_the_mean_drowns(tmp_path, chromium):
    rng, source, lesions = np.random.default_rng(0), tmp_path / "scans", {}
    for patient in range(60):
        scan = f"{('clear', 'ill')[patient % 2]}/p{patient}/ct.nii"
        lesions[scan] = write_volume(source / scan, rng, patient % 2)
    tested = f"split.testPatients={[f'p{n}' for n in range(24)]}"
    changes = [*FROZEN, tested, "classification.preprocessing.window=[-1350, 150]"]
    run = run_here(source, tmp_path / "store", *changes)
    assert (run.metrics["unit"], run.metrics["count"]) == ("scan", 24)
    assert run.metrics["accuracy"] >= 0.95
    assert run.metrics["mean_of_slices"]["accuracy"] <= 0.75

    rows = [
        r
        for r in read_rows(Path(run.report).with_name("scan-predictions.csv"))
        if r["truth"] == "ill"
    ]
    assert all(row["deciding_slices"].split()[0] in lesions[row["path"]] for row in rows)
    with opened(chromium, run.report) as page:
        assert "on 24 scans" in page.inner_text(".headline")
        assert "% on slice" in page.inner_text("#decisions")
    assert compared(tmp_path / "store", "tiny:a", "tiny").cases == 24

    scan = rows[0]["path"]
    prediction = load_model(run.model).predict(source / scan, explain=True)
    assert prediction.probabilities["ill"] == pytest.approx(float(rows[0]["ill"]), abs=1e-3)
    peaks = prediction.heat_maps.heat.max(axis=(1, 2))
    assert all(peaks[int(z)] > 0.9 for z in lesions[scan])
    assert (peaks == 0).sum() >= 20
    done = predict_here(run.model, (source / scan).parent, tmp_path / "store")
    (row,) = read_rows(Path(done.predictions) / "predictions.csv")
    assert (row["label"], row["deciding_slices"]) == ("ill", rows[0]["deciding_slices"])

    spoilt = sitk.ReadImage(source / scan)
    spoilt[:, :, 10:] = 150
    strange = load_model(run.model).predict(spoilt)
    assert strange.is_unfamiliar
    assert (strange.slice_probabilities == 0.5).all()


def test_the_methods_paragraph_of_frozen_members_claims_no_training(honest):
    text = Path(honest.report).with_name("methods.txt").read_text()
    assert "random weights, kept frozen" in text
    assert [word for word in ("epoch", "AdamW", "augmented", "volume") if word in text] == []
    figures = {file.name for file in Path(honest.report).with_name("figures").iterdir()}
    assert figures == {"roc.svg", "reliability.svg"}


def test_a_model_that_needs_the_lungs_gets_no_warning(honest, chromium):
    shortcuts = honest.metrics["shortcuts"]
    assert honest.metrics["accuracy"] >= 0.95
    assert shortcuts["scores"]["lungs_blanked"]["accuracy"] < 0.7
    assert shortcuts["heat_in_lungs"] > 1.5 * shortcuts["lung_area"]
    with opened(chromium, honest.report) as page:
        assert page.locator("#corners_only, #lungs_blanked").count() == 0
        assert "inside the lungs" in page.inner_text("#heat_in_lungs")
        assert page.locator("#reliability ~ img").count() == 1


def test_the_report_tells_of_a_corner_mark_unless_the_body_mask_hides_it(tmp_path, chromium):
    source = write_pictures(tmp_path / "marked", has_lesions=False, has_marks=True)
    run = run_here(source, tmp_path / "store", *FROZEN)
    assert run.metrics["accuracy"] == 1
    with opened(chromium, run.report) as page:
        assert "corners of the images give the class away" in page.inner_text("#corners_only")
        assert "does not need the lungs" in page.inner_text("#lungs_blanked")
    blind = run_here(
        source, tmp_path / "store", *FROZEN, "classification.preprocessing.bodyMask=true"
    )
    assert blind.metrics["accuracy"] < 0.7


def test_an_unfamiliar_picture_gets_no_label_and_no_heat_in_any_output(honest, store, tmp_path):
    rng = np.random.default_rng(1)
    strange = {
        "black": np.zeros((64, 64), np.uint8),
        "white": np.full((64, 64), 255, np.uint8),
        "noise": rng.integers(256, size=(64, 64), dtype=np.uint8),
        "squares": planted(rng, True)[0],
    }
    for name, picture in (strange | {"chest": chest_picture(rng, True)}).items():
        save(tmp_path / "in" / f"{name}.png", picture)
    model = load_model(honest.model)
    done = model.predict_to_folder(tmp_path / "in", tmp_path / "out", writers=["heat-maps"])
    rows = {Path(r["path"]).stem: r for r in read_rows(tmp_path / "out/predictions.csv")}
    assert rows["chest"]["label"] == "ill"
    assert sum("no label" in scan.result for scan in done.scans) == len(strange)
    for name in strange:
        assert (rows[name]["label"], rows[name]["ill"]) == ("(unfamiliar)", "0.5")
        assert model.predict(tmp_path / "in" / f"{name}.png").is_unfamiliar
        drawn = np.array(Image.open(tmp_path / "out/heat-maps" / f"{name}.png.png"))
        assert not np.ptp(drawn, axis=2).any()
    table = files_in(predict_here(honest.model, tmp_path / "in", store).predictions)
    assert table["predictions.csv"] == (tmp_path / "out/predictions.csv").read_bytes()


def test_an_unfamiliar_test_picture_counts_as_wrong(honest, store, tmp_path):
    for label in ("clear", "ill"):
        save(tmp_path / label / f"new-{label}/0.png", np.full((64, 64), len(label), np.uint8))
    metrics = predict_here(honest.model, tmp_path, store).metrics
    assert (metrics["accuracy"], metrics["unfamiliar"]) == (0, 2)


def test_other_folds_reuse_the_features_and_make_one_model(honest, pictures, store):
    run = run_here(pictures, store, *FROZEN, "split.folds=2")
    assert "features-a" in executed_here(honest)
    assert "features-a" not in executed_here(run)
    assert (run.metrics["count"], run.metrics["accuracy"] > 0.95) == (160, True)
    assert load_model(run.model).predict(pictures / "ill/p1/0.png").label == "ill"
