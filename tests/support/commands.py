"""Running Hilum as a user does."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TINY_RUN = Path(__file__).with_name("tiny.yaml")


def command_line(*arguments):
    return [sys.executable, "-m", "hilum", *map(str, arguments)]


def hilum(*arguments, status=0):
    done = subprocess.run(command_line(*arguments), capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stderr[-3000:]
    assert "Traceback" not in done.stderr
    return done


def hilum_json(*arguments):
    return json.loads(hilum(*arguments, "--json").stdout)


def refusal(*arguments):
    """The message, without the log lines before it."""
    return hilum(*arguments, status=2).stderr.partition("hilum: ")[2]


def tiny_run(source, store, *changes):
    """The arguments of `run` or `plan` for a run of a few steps."""
    return [TINY_RUN, "--source", source, "--store", store, *(f"--set={c}" for c in changes)]


def executed(run):
    return [step["name"] for step in run["steps"] if not step["cached"]]
