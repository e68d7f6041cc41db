"""Each image's code imports without the libraries that the image lacks."""

import subprocess
import sys

import pytest

READERS = "SimpleITK pydicom nibabel dipy openpyxl"
TORCH = "torch torchvision timm sklearn"
PLOTS = "matplotlib jinja2"
# What an image lacks, the shared modules that it runs, and the parts of a task that those use.
IMAGES = {
    "controller": (f"numpy {READERS} {TORCH} {PLOTS}", "controller.loop", "plan"),
    "preprocess": (
        f"kubernetes matplotlib {TORCH}",
        "steps.__main__ steps.index steps.preprocess steps.measure steps.collect steps.deliver",
        "plan card data outputs",
    ),
    "evaluate": (
        f"kubernetes scipy {READERS} {TORCH}",
        "steps.__main__ steps.evaluate steps.promote tasks.classification.steps.review",
        "plan card evaluation reporter",
    ),
    "train and ensemble": (
        f"kubernetes matplotlib {READERS}",
        "steps.__main__ steps.mask steps.train steps.ensemble steps.predict "
        "tasks.detection.steps.detect tasks.segmentation.steps.segment "
        "tasks.classification.steps.features "
        "tasks.classification.steps.explain tasks.classification.steps.fuse",
        "plan card training inference evaluation",
    ),
}
PROGRAM = """
import importlib, sys
lacking, modules, parts = (words.split() for words in sys.argv[1:])
sys.modules.update(dict.fromkeys(lacking))
for module in ["__main__", "cli", "worker.supervisor", *modules]:
    importlib.import_module(f"hilum.{module}")
from hilum import plugins, task
for one in task.TASKS:
    for part in parts:
        getattr(one, part)
for group in (plugins.ANNOTATIONS, plugins.WRITERS) if "data" in parts else ():
    for name in plugins.plugin_names(group):
        plugins.load_plugin(group, name)
"""


@pytest.mark.parametrize(
    "image", [*list(IMAGES)[:-1], pytest.param("train and ensemble", marks=pytest.mark.slow)]
)
def test_an_images_code_needs_only_its_libraries(image):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *IMAGES[image]], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
