"""`hilum predict` with a model of each task, into a folder that holds results already."""

import json
import shutil

import pytest

from hilum.cli.predict import predict
from hilum.errors import HilumError, RefusalError
from hilum.inference import read_ahead
from hilum.store.user_files import JOURNAL_FILE
from hilum.tasks.detection.findings.overview import FILES as OVERVIEW
from hilum.tasks.segmentation import methods
from tests.released.conftest import pins, released_sources, released_store  # noqa: F401
from tests.support.in_process import files_in, spoilt

pytestmark = pytest.mark.slow

BATCHES = {
    "detection": ["subset0", "subset1"],
    "classification": ["down", "across"],
    "segmentation": ["images", "images/p1"],
}
EDITED = [
    ("detection", "phantom-0-0.mrk.json"),
    ("detection", "detections.csv"),
    ("classification", "predictions.csv"),
    ("classification", "heat-maps/p1/0.png.png"),
    ("segmentation", "p0/0.png"),
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def model(task, pins, released_store):  # noqa: F811
    return released_store / pins["models"][task]


@pytest.fixture
def run(task, model, released_sources, out, capsys):  # noqa: F811
    def run(batch, model=model, out=out, **options):
        given = released_sources / task / BATCHES[task][batch]
        heat_maps = task == "classification"
        capsys.readouterr()
        predict(str(model), [str(given)], out, heat_maps=heat_maps, as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run


def results_in(folder):
    left_out = (JOURNAL_FILE, *OVERVIEW)
    return {name: content for name, content in files_in(folder).items() if name not in left_out}


def make_like_released(folder):
    for name in (JOURNAL_FILE, *OVERVIEW):
        (folder / name).unlink(missing_ok=True)


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("task", BATCHES)
def test_a_second_batch_adds_to_the_first(run, out, tmp_path, has_journal):
    report = run(0)
    expected = results_in(out)
    if not has_journal:
        make_like_released(out)
    run(1, out=tmp_path / "alone")
    for name, content in results_in(tmp_path / "alone").items():
        is_table = name.endswith(".csv")
        expected[name] = expected[name] + content.partition(b"\n")[2] if is_table else content
    run(1)
    assert results_in(out) == expected
    assert (run(0), results_in(out)) == (report, expected)


@pytest.mark.parametrize(("task", "name"), EDITED)
def test_an_edited_file_is_replaced_only_on_request(run, out, name):
    run(0)
    written = results_in(out)
    (out / name).write_bytes(edited := written[name] + b"\n")
    with pytest.raises(RefusalError, match=f"{name} has changed.*--overwrite"):
        run(0)
    assert results_in(out) == written | {name: edited}
    run(0, overwrite=True)
    assert results_in(out) == written


@pytest.mark.parametrize("has_journal", [True, False])
@pytest.mark.parametrize("task", BATCHES)
def test_another_models_results_are_replaced_only_on_request(run, model, out, has_journal):
    run(0)
    written, other = results_in(out), spoilt(model, out.with_name("other.safetensors"))
    if not has_journal:
        make_like_released(out)
    with pytest.raises(RefusalError, match="--overwrite"):
        run(0, other)
    assert results_in(out) == written
    run(0, other, overwrite=True)
    run(0, other, out.with_name("alone"))
    assert results_in(out) == results_in(out.with_name("alone"))


def test_lack_of_memory_ends_in_status_1(released_sources, out, tmp_path, monkeypatch):  # noqa: F811
    for name in "ab":
        shutil.copy(released_sources / "segmentation/images/p0/0.png", tmp_path / f"{name}.png")
    monkeypatch.setattr(read_ahead, "has_memory_to_spare", lambda: True)
    sizes, cut = [1, 1 << 60, 1 << 60], methods.graph_cut_lungs  # it is tried again, alone
    monkeypatch.setattr(methods, "graph_cut_lungs", lambda s: bytearray(sizes.pop()) and cut(s))
    with pytest.raises(HilumError, match=r"a\.png: there is not enough memory") as failure:
        predict("graph-cut", [str(tmp_path)], out)
    assert (failure.value.exit_status, list(results_in(out))) == (1, ["b.png"])
