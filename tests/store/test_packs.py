"""Many small scans cost a bucket few requests, and are still cached and freed one by one."""

import json
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import Mock
from uuid import uuid4

import numpy as np
import pytest
from PIL import Image

from hilum import load_model
from hilum.datasets.importing.copying import import_files
from hilum.errors import HilumError
from hilum.estimates.space import ScanSpace
from hilum.pipeline import packs
from hilum.pipeline.results import DamagedError, ResultStore
from hilum.runs.folder import RunFolder, run_id
from hilum.runs.gc.deletion import collect_garbage
from hilum.runs.gc.retention import RetentionPolicy
from hilum.runs.planner import index_step, make_plan
from hilum.runs.status import RunStatus
from hilum.spec.loading import load_run
from hilum.steps import mask as masking
from hilum.steps.index import index
from hilum.steps.preprocess import preprocess
from hilum.store import open_store
from hilum.store.user_files import JOURNAL_FILE
from hilum.tasks.classification.slices import PreparedSlices
from hilum.telemetry import log_to
from hilum.worker import shards
from hilum.worker.context import Context
from hilum.worker.scans import PreparedScans
from tests.released.conftest import pins, released_store  # noqa: F401
from tests.released.measuring import spec_file
from tests.support.in_process import files_in, predict_here
from tests.support.slices import SLICE_SETTINGS, write_slice_table

ROWS = 60
SETTINGS = [*SLICE_SETTINGS, "resources.preprocessShards=2"]


class Run:
    """A classification run that has been indexed."""

    def __init__(self, source, store, scratch, name="slices"):
        self.spec = load_run(spec_file("classification"), SETTINGS, str(source))
        self.folder = RunFolder(open_store(store), name, run_id(datetime.now(UTC), uuid4().hex[:8]))
        self._scratch = scratch
        self.folder.save_run(self.spec)
        index(self.context(index_step(self.folder.id)))
        self.save_status()

    def context(self, step=None, shard=0):
        step = step or self.plan().steps[-1]
        return Context(self.folder, step, Path(mkdtemp(dir=self._scratch)), shard)

    def plan(self):
        summaries = self.context(index_step(self.folder.id)).results.summary
        return make_plan(self.spec, self.folder.id, summaries)

    def save_status(self):
        status = RunStatus(name=self.folder.name, id=self.folder.id, phase="Stopped")
        status.follow(self.plan(), datetime.now(UTC))
        self.folder.save_status(status)

    def prepare(self, shards=(0, 1)):
        """Return the scans that were read."""
        events, step = [], self.plan().steps[1]
        with log_to(lambda _, event: events.append(event)):
            for shard in shards:
                preprocess(self.context(step, shard))
        return [event["scan"] for event in events if event["event"] == "prepared"]

    def stage(self):
        """Return each scan's pixels, as a training reads them."""
        scans, cases = PreparedScans(context := self.context()), context.manifest.cases
        scans.stage([*cases.values()])
        return {s: np.array(PreparedSlices.open(scans.staged(cases[s])).pixels) for s in cases}


def write_rows(folder, count):
    return write_slice_table(folder, range(count), side=32, per_patient=1)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "FEWEST_SCANS_TO_PACK", 50)
    return write_rows(tmp_path / "source", ROWS)


@pytest.fixture
def run(source, bucket, proxy, tmp_path):
    return Run(source, f"{bucket}/store", tmp_path)


def assert_as_in(source, pixels):
    assert len(pixels) == len((source / "labels.csv").read_text().splitlines()) - 1
    for scan, own in pixels.items():
        assert np.array_equal(own[0, 0], Image.open(source / scan))


def packed_scans(run):
    entries = run.folder.store.entries(packs.PACKS)
    lists = (entry.key for entry in entries if entry.key.endswith(packs.CONTENTS_FILE))
    return [key for file in lists for key in json.loads(run.folder.store.read(file))]


def test_rows_are_prepared_and_read_with_few_requests(bucket, proxy, tmp_path):
    run = Run(source := write_rows(tmp_path / "source", 400), bucket, tmp_path)
    proxy.requests.clear()
    assert len(run.prepare()) == 400
    pixels = run.stage()
    assert len(proxy.requests) < 0.2 * 400
    assert_as_in(source, pixels)

    scans = PreparedScans(run.context())
    proxy.requests.clear()
    for scan in pixels:
        with scans.fetch_temporarily(scan) as folder:
            assert np.array_equal(PreparedSlices.open(folder).pixels, pixels[scan])
    assert len(proxy.requests) < 20


def test_only_new_rows_are_prepared_and_estimated(run, source, bucket, tmp_path):
    run.prepare()
    grown = Run(write_rows(source, ROWS + 10), f"{bucket}/store", tmp_path)
    space, _ = ScanSpace.of(grown.spec.spec, grown.context().manifest, grown.folder.store)
    assert sorted(grown.prepare()) == space.new == [f"p{n:06d}/{n:07d}.png" for n in range(60, 70)]
    assert len(packed_scans(grown)) == ROWS + 10
    assert_as_in(source, grown.stage())


@pytest.mark.parametrize("kept", [ROWS - 5, 45])
def test_gc_removes_the_rows_that_no_run_has_any_more(kept, run, source, bucket, tmp_path):
    run.prepare()
    for file in sorted(source.rglob("*.png"))[kept:]:
        file.unlink()
    fewer = Run(write_rows(source, kept), f"{bucket}/store", tmp_path, "fewer")
    assert fewer.prepare() == []
    collect_garbage(run.folder.store, RetentionPolicy([run.folder.title], force=True))
    single = list(fewer.context().results.list_done("steps/prepare"))
    assert sorted(packed_scans(fewer) + single) == sorted(
        r.key for r in fewer.context().records.values()
    )
    assert_as_in(source, fewer.stage())


def test_a_part_of_a_pack_is_cached_and_needs_no_step(run, source, bucket, tmp_path):
    def gather(name, rows):
        other = Run(write_rows(source, rows), f"{bucket}/store", tmp_path, name)
        context = other.context(other.plan().steps[1])
        preprocess(replace(context, only_gathers=True))
        return other, context.results.find(context.step.key)

    run.prepare()
    assert not gather("more", ROWS + 1)[1]
    for file in sorted(source.rglob("*.png"))[ROWS - 5 :]:
        file.unlink()
    fewer, result = gather("fewer", ROWS - 5)
    assert result
    assert_as_in(source, fewer.stage())


def test_the_packs_of_other_data_are_not_kept_in_memory(run, bucket, tmp_path):
    run.prepare()
    rows = write_slice_table(tmp_path / "other", range(100, 100 + ROWS), side=32, per_patient=1)
    other = Run(rows, f"{bucket}/store", tmp_path, "other")
    preprocess(context := other.context(other.plan().steps[1]))
    earlier = {record.pack for record in run.context().records.values()}
    assert context.scan_files.contents
    assert earlier.isdisjoint(context.scan_files.contents)


def test_an_unfinished_step_keeps_its_packs_through_gc_and_goes_on(run, source, monkeypatch):
    monkeypatch.setattr(packs, "FULL_AT_SCANS", 20)
    first = run.prepare(shards=[0])
    collect_garbage(run.folder.store, RetentionPolicy())
    assert sorted(first + run.prepare()) == sorted(run.context().manifest.cases)
    assert_as_in(source, run.stage())


def test_gc_asks_nothing_about_single_rows(run, proxy):
    run.prepare()
    proxy.requests.clear()
    assert not collect_garbage(run.folder.store, RetentionPolicy()).objects
    assert not [request for request in proxy.requests if "steps/prepare/" in request.path]


def test_rows_with_results_of_their_own_are_reused(run, source, bucket, tmp_path, monkeypatch):
    with monkeypatch.context() as as_released:
        as_released.setattr(shards, "MOST_PACKED_BYTES", 0)
        first = run.prepare(shards=[0])
    assert len(first) + len(run.prepare()) == ROWS == len(first) + len(packed_scans(run))
    assert_as_in(source, run.stage())


def test_a_store_that_is_copied_to_a_folder_is_read_there(run, source, tmp_path):
    run.prepare()
    store = run.folder.store
    store.fetch([entry.key for entry in store.entries()], tmp_path / "copy")
    grown = Run(write_rows(source, ROWS + 1), str(tmp_path / "copy"), tmp_path)
    assert len(grown.prepare()) == 1
    assert_as_in(source, grown.stage())


def test_an_altered_pack_is_named_and_the_message_cures_it(run, source):
    run.prepare()
    store = run.folder.store
    key = next(e.key for e in store.entries(packs.PACKS) if e.key.endswith(packs.DATA_FILE))
    store.write(key, store.read(key)[:-1])
    with pytest.raises(DamagedError, match=key) as raised:
        run.stage()
    for result in re.findall(r"steps/\S+/result.json", str(raised.value)):
        store.delete(result)
    assert 0 < len(run.prepare()) < ROWS
    assert_as_in(source, run.stage())


def test_a_source_in_a_bucket_costs_one_request_a_row_and_may_not_change(bucket, proxy, tmp_path):
    import_files([str(write_rows(tmp_path / "s", ROWS))], source := open_store(bucket))
    run = Run(bucket, str(tmp_path / "store"), tmp_path)
    proxy.requests.clear()
    assert len(run.prepare(shards=[0])) == len(proxy.requests) == ROWS // 2
    first, second = list(run.context().manifest.cases)[:2]
    source.write(second, source.read(first))
    with pytest.raises(HilumError, match=f"{second} changed after it was indexed"):
        run.prepare()


def test_a_lung_model_masks_packed_rows_once(run, source, monkeypatch):
    run.prepare()
    lungs = Mock(side_effect=lambda stack: np.ones(stack.shape, np.uint8))
    monkeypatch.setattr(masking, "load_lung_model", lambda _: Mock(digest=lambda: "lungs"))
    monkeypatch.setattr(masking, "load_masker", lambda *_: lungs)
    last = run.plan().steps[-1]
    for key in ("steps/mask/first", "steps/mask/second"):
        masking.mask(run.context(last.model_copy(update={"key": key})))
    assert (lungs.call_count, len(packed_scans(run))) == (ROWS, 2 * ROWS)

    context = run.context(last.model_copy(update={"needs": last.needs | {"preprocess": key}}))
    for scan, record in context.records.items():
        with PreparedScans(context).fetch_temporarily(scan) as folder:
            assert record.key.startswith("steps/mask/")
            assert np.array_equal(
                PreparedSlices.open(folder).pixels[0, 0], Image.open(source / scan)
            )


def test_packed_predictions_are_those_of_the_command(
    pins,  # noqa: F811
    released_store,  # noqa: F811
    phantoms,
    bucket,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr(shards, "FEWEST_SCANS_TO_PACK", 2)
    model, source = released_store / pins["models"]["detection"], tmp_path / "new"
    for subset in ("subset0", "subset1"):
        shutil.copytree(phantoms / subset, source / subset)
    done = predict_here(model, source, bucket, "prediction.threshold=0.5")
    assert len(list(ResultStore(store := open_store(bucket)).list_done(packs.PACKS))) > 3
    assert not list(store.entries("steps/prepare"))

    load_model(model).predict_to_folder(source, tmp_path / "out", threshold=0.5)
    written = open_store(done.predictions)
    expected = files_in(tmp_path / "out")
    del expected[JOURNAL_FILE]
    assert {entry.key: written.read(entry.key) for entry in written.entries()} == expected
