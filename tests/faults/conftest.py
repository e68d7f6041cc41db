import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.commands import hilum_json, tiny_run
from tests.support.programs import program


@pytest.fixture(scope="session")
def settings():
    return ["training.stepsPerEpoch=60", "resources.processes=2", "resources.loaderWorkers=1"]


@pytest.fixture(scope="session")
def clean_store(tmp_path_factory):
    return tmp_path_factory.mktemp("clean")


@pytest.fixture(scope="session")
def clean(phantoms, clean_store, settings):
    """The run that nothing happens to."""
    return hilum_json("run", *tiny_run(phantoms, clean_store, *settings))


@pytest.fixture
def own_store(clean, clean_store, tmp_path):
    return shutil.copytree(clean_store, tmp_path / "store")


@pytest.fixture
def small_disk(tmp_path_factory):
    """Makes a real file system of a given size, mounted where only the test looks."""

    def mount(megabytes):
        folder = tmp_path_factory.mktemp("disk")
        script = f'mount -t tmpfs -o size={megabytes}m disk "$0" && echo mounted && exec cat'
        command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = mounts.enter_context(subprocess.Popen(command, **pipes))
        mounts.callback(holder.kill)  # a fork of the test may keep its input open
        assert holder.stdout.readline(), "this machine allows no mount namespace"
        return Path(f"/proc/{holder.pid}/root{folder}")

    with ExitStack() as mounts:
        yield mount
