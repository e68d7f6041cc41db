"""Estimates from measurements that the tests write, so that no clock is involved."""

import re

import pytest

from hilum.cli.plan import print_preview
from hilum.estimates.preview import Preview
from hilum.spec.loading import load_run
from hilum.store import open_store
from hilum.training.stopwatch import Timing
from hilum.worker.measurements import Measurement
from hilum.worker.workloads import compute_workload
from tests.support.commands import TINY_RUN

ON_GPUS = "resources={device: gpu, processes: 2}"


@pytest.fixture
def preview(phantoms, tmp_path):
    store = open_store(str(tmp_path / "store"))
    return lambda *changes: Preview.of(load_run(TINY_RUN, changes, str(phantoms)), store)


def training(preview):
    return next(step for step in preview.steps if step.kind == "train")


def measure(preview, store, name, **changes):
    """Two cards, each taking 60 s to start, 1 s a sample and 10 s a scan."""
    work = {"samples": Timing(amount=50, seconds=50), "scans": Timing(amount=3, seconds=30)}
    measurement = Measurement(
        run=f"{name}/1",
        sources=preview.run.spec.data.source_uris,
        hardware="a card",
        processes=2,
        batch_size=8,
        fixed=Timing(amount=1, seconds=60),
        work=work,
        stored_bytes=1000,
    ).model_copy(update=changes)
    profile_key = compute_workload(
        preview.run.spec, training(preview), preview.manifest
    ).profile_key
    open_store(str(store)).write(
        f"measurements/{profile_key}/{name}.json", measurement.model_dump_json().encode()
    )


def test_an_empty_store_gives_no_hours_of_training_and_stays_empty(preview, tmp_path, capsys):
    found = preview(ON_GPUS)
    assert found.estimate.gpu_hours.value is None
    assert found.estimate.steps["preprocess"].store_bytes == found.estimate.store_bytes.value > 0
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    print_preview(found)
    assert "no estimate yet" in capsys.readouterr().out


@pytest.mark.parametrize("split", ["split={folds: 2}", "split={testSubsets: [0]}"])
def test_the_brief_run_that_is_advised_cannot_pass_for_the_real_one(preview, capsys, split):
    settings = split, "promotion.name=lungs"
    print_preview(real := preview(*settings))
    brief = preview(*settings, *re.findall(r"--set '?([^\s']+)", capsys.readouterr().out))
    assert (len(brief.manifest.folds), brief.run.spec.training.epochs) == (1, 1)
    assert brief.run.metadata.name != real.run.metadata.name
    assert brief.run.spec.promotion.min_score == 1


def test_hours_scale_with_samples_and_scans(preview, tmp_path):
    measure(preview(ON_GPUS), tmp_path / "store", "brief")
    found = preview(ON_GPUS, "training={epochs: 5, stepsPerEpoch: 100, batchSize: 8}")
    (fold,) = found.manifest.folds
    scans = 5 * len(fold.validation) + 4 * len(fold.training)
    assert found.estimate.gpu_hours.value * 3600 == pytest.approx(2 * (60 + 4000 + 10 * scans))
    assert found.estimate.gpu_hours.unknown == ["check-gpus", "detect-rfcn-holdout"]
    assert found.estimate.checkpoint_bytes.value == 2 * 3 * 1000


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ("detection.models.0.seed=1", True),
        ("detection.models.0.headChannels=32", False),
        ("detection.sampling.patchVoxels=[32, 32, 32]", False),
        ("resources.device=cpu", False),
    ],
)
def test_only_a_step_of_the_same_pace_counts(preview, tmp_path, change, counts):
    measure(preview(ON_GPUS), tmp_path / "store", "brief")
    found = preview(ON_GPUS, change)
    assert (found.estimate.steps[training(found).name].hours is not None) == counts


def test_the_newest_kind_of_card_is_gone_by_and_a_missing_pace_is_not_made_up(preview, tmp_path):
    first = preview(ON_GPUS)
    measure(first, tmp_path / "store", "a-old")
    stopped = {"samples": Timing(amount=5, seconds=1), "scans": Timing()}
    measure(first, tmp_path / "store", "b-new", hardware="another", work=stopped)
    one = preview(ON_GPUS).estimate.steps[training(first).name]
    assert (one.hours, one.basis) == (None, "1 similar step in b-new, on another")


def test_a_training_needs_scratch_space_for_its_scans_only_from_a_bucket(preview, phantoms, bucket):
    found = Preview.of(load_run(TINY_RUN, [], str(phantoms)), open_store(bucket))
    name, steps = training(found).name, found.estimate.steps
    assert steps[name].scratch_bytes == found.estimate.scratch_bytes.value
    assert steps[name].scratch_bytes == pytest.approx(steps["preprocess"].store_bytes * 0.75 / 0.9)
    assert preview().estimate.steps[name].scratch_bytes == 0
