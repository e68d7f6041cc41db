import json

import pytest
from typer.testing import CliRunner

from hilum.cli import app
from hilum.errors import RefusalError
from hilum.spec.flat import flatten_settings
from hilum.spec.loading import load_run
from hilum.store import open_store
from tests.support.commands import ROOT
from tests.support.stores import lay_run

TWO_MODELS = [
    "detection.models=[{name: a}, {name: b, headChannels: 24}]",
    "detection.ensemble.members=[a, b]",
]
CAVEAT = "These scans come from one scanner, and were read by one reader, " * 3


@pytest.fixture
def compare(tmp_path):
    store = open_store(str(tmp_path))
    lay_run(store, "plain", "a", "detection.models=[{name: one}]")
    lay_run(
        store, "same", "a", "detection.models=[{name: one}]", "training.momentum=0.9", "retry=2"
    )
    lay_run(store, "pair", "a", *TWO_MODELS, "training.learningRates=0.1", until="train")
    lay_run(store, "wordy", "a", "detection.models=[{name: one}]", f"data.caveat={CAVEAT}")

    def compare(*words):
        command = ["compare", *words, "--settings", "--store", store.uri]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    return compare


def test_a_default_that_is_written_out_is_no_difference(compare):
    assert compare("plain", "same") == "A and B have the same settings.\n"


def test_two_runs_differ_in_their_lists_of_models_and_two_models_in_their_own_settings(compare):
    of_runs = json.loads(compare("plain", "pair", "--json"))
    assert of_runs["training.learningRates"] == [[0.01], [0.1]]
    assert of_runs["detection.models.1.headChannels"] == [None, 24]
    of_models = json.loads(compare("pair:a", "pair:b", "--json"))
    assert of_models.keys() == {"model.name", "model.headChannels"}
    assert of_models["model.headChannels"][0] not in (None, 24)
    assert json.loads(compare("plain", "pair:b", "--json"))["model.name"] == ["one", "b"]
    with pytest.raises(RefusalError, match="no model 'c'"):
        compare("pair:a", "pair:c")


def test_a_long_value_fits_and_leaves_the_other_rows_in_one_line(compare):
    lines = compare("wordy", "pair:a").splitlines()
    assert max(map(len, lines)) <= 100
    assert ["training.learningRates", "[0.01]", "[0.1]"] in [line.split() for line in lines]
    assert CAVEAT.strip() in " ".join(" ".join(lines).split())


@pytest.mark.parametrize("job", ["detection-ablation", "classification-cpu", "predict"])
def test_the_names_are_those_that_set_takes(job):
    run = load_run(file := ROOT / f"jobs/{job}.yaml", [])
    settings = flatten_settings(run.spec)
    changed = load_run(file, [f"{key}={json.dumps(value)}" for key, value in settings.items()])
    assert flatten_settings(changed.spec) == settings
    assert "resources.stallTimeoutS" in settings
