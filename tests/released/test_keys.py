"""A step's key changes only if its version is raised, or users would lose their cached results."""

from importlib import import_module

import pytest

from hilum.pipeline.step import VERSIONS, digest
from hilum.runs.planner import index_step
from hilum.spec.base import Recipe
from hilum.spec.detection import Backbone
from hilum.spec.loading import load_run
from hilum.steps.index import build_index
from hilum.store import open_store
from tests.released.measuring import FOLDER, TASKS, job_arguments, portable_keys

JOBS = sorted(file.stem for file in (FOLDER / "jobs").glob("*.yaml"))

# Stored models and keys leave these out at their defaults, so a default here can never change.
LATER_SETTINGS = {
    **{
        f"hilum.spec.data.{block}.{setting}": default
        for block in ("Source", "FurtherSource", "DataSpec")
        for setting, default in {
            "series": None,
            "label_formats": [],
            "structures": [],
            "accept_predictions": False,
            "min_readers": 1,
            "unlabelled_scans": "unread",
            "point_diameter_mm": None,
            "coordinates": None,
            "reverse_slices": False,
            "box_mode": None,
        }.items()
    },
    "hilum.spec.data.DataSpec.query": None,
    "hilum.spec.classification.Classifier.fine_tune": True,
    "hilum.spec.classification.Preprocessing.body_mask": False,
    "hilum.spec.detection.Backbone.version": 1,
    "hilum.spec.detection.Detection.false_positives_per_scan": 1,
    "hilum.spec.prediction.PredictionSpec.threshold": None,
    "hilum.spec.prediction.PredictionSpec.false_positives_per_scan": None,
    "hilum.spec.detection.Detector.steps_factor": 1,
    "hilum.spec.detection.Sampling.mass_share": 0.12,  # since version 2 of the train step
    "hilum.spec.prediction.PredictionSpec.send": None,
    "hilum.spec.prediction.PredictionSpec.writers": [],
}


@pytest.mark.parametrize("job", JOBS)
def test_a_released_job_has_its_keys(job, pins, released_store, tmp_path, monkeypatch):
    for versions in (VERSIONS, *(import_module(f"hilum.tasks.{t}.plan").VERSIONS for t in TASKS)):
        for kind in versions.keys() & pins["versions"]:
            monkeypatch.setitem(versions, kind, pins["versions"][kind])
    monkeypatch.chdir(tmp_path)
    run = load_run(*job_arguments(job, released_store / pins["models"]["detection"]))
    found = build_index(run, index_step(""), open_store("empty"))
    reports = {"evaluate": None}  # since its version 4, its key has the run's name and the groups
    assert portable_keys(found.summary.steps) | reports == pins["keys"][job] | reports


def test_a_new_setting_changes_a_key_only_when_it_is_used():
    class Extended(Backbone):
        dropout_rate: float = 0

    assert digest(Extended()) == digest(Extended(dropout_rate=0)) == digest(Backbone())
    assert digest(Extended(dropout_rate=0.1)) != digest(Backbone())


def test_later_settings_keep_their_defaults():
    def descendants(block):
        return [one for child in block.__subclasses__() for one in (child, *descendants(child))]

    assert {
        f"{block.__module__}.{block.__name__}.{name}": default
        for block in descendants(Recipe)
        if block.__module__.startswith("hilum.")
        for name, default in block.later_settings().items()
    } == LATER_SETTINGS
