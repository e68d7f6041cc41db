"""What is pinned, measured through the command line so that any release can be asked."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from tests.released.sources import WRITERS, write_for_job
from tests.support.commands import hilum, hilum_json

FOLDER = Path(__file__).parent
PINS = FOLDER / "pins.json"
# One store, in several archives by file ending, so that each stays small.
ARCHIVES = {".html": "reports.tar.xz", ".npy": "arrays.tar.xz", "other": "store.tar.xz"}
TASKS = list(WRITERS)
FIRST_STEPS = 3


def spec_file(name):
    return FOLDER / "specs" / f"{name}.yaml"


def job_arguments(job, model):
    """Write a released job's source in the working folder, as its path enters some keys.

    Return the arguments of `load_run`.
    """
    write_for_job(job, Path(job))
    shutil.copyfile(model, "model.safetensors")
    changes = ["prediction.model=model.safetensors"] if job == "predict" else []
    return FOLDER / "jobs" / f"{job}.yaml", changes, job


def portable_keys(steps):
    """Leave out the keys that hold the source's absolute path, as predictions repeat it."""
    names = [step.name for step in steps]
    kept = steps[: names.index("predict") + 1] if "predict" in names else steps
    return {step.name: step.key for step in kept}


def predictions(task, model, source, out):
    """Return what `hilum predict` finds in one test patient, as rows of numbers."""
    given = {"detection": "subset0", "segmentation": "images/p0", "classification": "down/p1"}
    (scan,) = hilum_json("predict", model, source / given[task], "--out", out)["scans"]
    if task == "classification":
        return [np.log(list(scan["probabilities"].values())).tolist()]
    if task == "segmentation":
        mask = np.array(Image.open(scan["mask"])) > 0
        return [mask.sum(axis=axis).tolist() for axis in (0, 1)]
    table = np.genfromtxt(out / "detections.csv", delimiter=",", skip_header=1)
    return table[:5, 1:].tolist()


def run_by_command(file, source, store, *changes):
    hilum("run", file, "--source", source, "--store", store, *(f"--set={c}" for c in changes))


def first_losses(task, source, store, run=run_by_command):
    """Train from random weights for a few steps. Return each model's mean losses."""
    changes = [f"training.stepsPerEpoch={FIRST_STEPS}", "promotion=null"]
    if task == "classification":
        changes.append("classification.models=[{name: a, backbone: test_resnet, weights: random}]")
    run(spec_file(task), source, store, *changes)
    losses = {}
    for step in hilum_json("status", task, "--store", store)["steps"]:
        for history in (store / step["key"]).glob("*/history.json"):
            losses[step["name"]] = json.loads(history.read_text())["losses"][0]["parts"]
    return losses
