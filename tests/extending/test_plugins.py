"""The package of docs/extending.md, installed and used as that page says."""

import csv
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.commands import ROOT, hilum, hilum_json, refusal, tiny_run

PAGE = (ROOT / "docs/extending.md").read_text()


def install_example(folder):
    for name, text in re.findall(r"^```\w+\n# (my-plugins/\S+)\n(.*?)^```", PAGE, re.M | re.S):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    options = ["--quiet", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, folder / "my-plugins"], check=True
    )
    return folder / "site"


def table_to_json(source):
    nodules = defaultdict(list)
    with (source / "annotations.csv").open() as table:
        for scan, *numbers in list(csv.reader(table))[1:]:
            nodules[scan].append([float(number) for number in numbers])
    (source / "nodules.json").write_text(json.dumps(nodules))
    (source / "annotations.csv").unlink()
    return nodules


def test_the_example_plugins_read_train_and_write(own_phantoms, tmp_path, monkeypatch):
    nodules = table_to_json(own_phantoms)
    models = YAML().load(re.search(r"^```yaml\n(.*?)^```", PAGE, re.M | re.S)[1])["detection"][
        "models"
    ]
    arguments = tiny_run(own_phantoms, tmp_path / "store", f"detection.models={json.dumps(models)}")
    assert "No plug-in is installed as 'plain-cnn'" in refusal("plan", *arguments)

    with monkeypatch.context() as installed:
        installed.setenv("PYTHONPATH", str(install_example(tmp_path)), prepend=os.pathsep)
        run = hilum_json("run", *arguments)
        assert run["metrics"]["nodules"] == len(nodules["phantom-0-0"])
        predict = "predict", run["model"], own_phantoms / "subset0", "--out", tmp_path / "out"
        hilum(*predict, "--write", "best-mark")

    assert re.match(
        r"phantom-0-0: (no|\d+) findings?", (tmp_path / "out/phantom-0-0.txt").read_text()
    )
    assert b"my_plugins" not in Path(run["model"]).read_bytes()
    assert "No plug-in is installed as 'plain-cnn'" in refusal(*predict)
