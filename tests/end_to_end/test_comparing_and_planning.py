from pathlib import Path

import pytest

from hilum.errors import RefusalError
from hilum.estimates.preview import Preview
from hilum.runs.specs import load_spec
from hilum.store import open_store
from tests.end_to_end.conftest import TWO_BY_TWO
from tests.support.commands import TINY_RUN, hilum_json
from tests.support.comparing import compared


def test_a_runs_models_are_compared_with_the_scores_that_it_reports(run, store):
    name = f"tiny/{run['id']}"
    result = compared(store, f"{name}:a", f"{name}:b")
    assert (result.a, result.b) == pytest.approx([run["metrics"]["models"][m]["cpm"] for m in "ab"])
    assert (result.verdict, result.cases) == ("too_few", 4)
    assert run["metrics"]["caveat"] in result.caveats
    assert result.settings["model.name"] == ("a", "b")
    assert result.settings.keys() == {"model.name", "model.seed"}
    with pytest.raises(RefusalError, match="It has: a, b, ensemble"):
        compared(store, name, f"{name}:c")


def test_a_mark_file_is_scored_with_the_labels_of_the_run(run, store):
    marks = Path(run["model"]).with_name("detections.csv")
    result = hilum_json("compare", f"tiny/{run['id']}", marks, "--store", store)
    assert result["settings"] is None
    assert result["a"] == result["b"] == pytest.approx(run["metrics"]["cpm"])


def test_a_run_leaves_figures_for_every_step_of_one_like_it(run, phantoms, store):
    spec = load_spec(str(TINY_RUN), str(phantoms), [*TWO_BY_TWO, "training.seed=5"])
    expected = Preview.of(spec, open_store(str(store))).estimate
    assert expected.cpu_hours.value > 0
    assert expected.cpu_hours.unknown == expected.store_bytes.unknown == []
    keys = [step["key"] for step in run["steps"] if step["name"] in expected.steps]
    files = [path for key in keys for path in (store / key).glob("*/*")]
    assert expected.store_bytes.value == pytest.approx(sum(f.stat().st_size for f in files), 0.2)
