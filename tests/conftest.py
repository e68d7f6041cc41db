import os
import shutil
import uuid
from pathlib import Path

import pytest

from hilum.datasets.phantoms import write_phantoms
from tests.support.minio import Minio, new_bucket
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.seaweedfs import run_seaweedfs

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Suites run side by side, and OpenMP threads that share a core spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile Hilum anew
for variable in [name for name in os.environ if name.startswith("HILUM_")]:
    if not variable.startswith("HILUM_TEST_"):
        del os.environ[variable]

# What starts processes or servers, or reads real scans. `make check` leaves it out.
SLOW_FOLDERS = {"cluster", "end_to_end", "extending", "faults", "gpu"}
SLOW_FILES = {
    "cli/test_compare.py",
    "cli/test_froc.py",
    "cli/test_scans.py",
    "gc/test_interruptions.py",
    "training/test_loop.py",
}
SLOW_FIXTURES = {"minio", "orthanc_server", "real_data", "chromium"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and keep tests that share a costly fixture in one process."""
    for item in items:
        folder = item.path.parent.name
        if (
            item.name.endswith(("[s3]", "[bucket]", "[seaweedfs]"))
            or folder in SLOW_FOLDERS
            or f"{folder}/{item.path.name}" in SLOW_FILES
            or SLOW_FIXTURES & {*item.fixturenames}
        ):
            item.add_marker(pytest.mark.slow)
        shares_runs = folder in ("end_to_end", "faults")
        item.add_marker(
            pytest.mark.xdist_group(folder if shares_runs else f"{folder}-{item.path.stem}")
        )


@pytest.fixture(scope="session")
def chromium():
    return program("chromium")


@pytest.fixture(scope="session")
def promtool():
    return program("promtool")


@pytest.fixture(scope="session")
def real_data():
    if "HILUM_TEST_DATA" not in os.environ:
        pytest.skip("HILUM_TEST_DATA is not set")
    return Path(os.environ["HILUM_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Four subsets of one scan. Tests that change it take `own_phantoms`."""
    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, subsets=4, scans_per_subset=1)
    return folder


@pytest.fixture
def own_phantoms(phantoms, tmp_path):
    return shutil.copytree(phantoms, tmp_path / "source")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(program("minio"), tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """The URI of an empty bucket, with the environment set to reach it."""
    return minio.new_bucket(monkeypatch)


@pytest.fixture(scope="session")
def orthanc_server(tmp_path_factory):
    with Orthanc(program("Orthanc"), tmp_path_factory.mktemp("orthanc")) as server:
        yield server


@pytest.fixture
def orthanc(orthanc_server):
    """An empty PACS, which wants no password."""
    orthanc_server.empty()
    return orthanc_server


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with run_seaweedfs(program("weed"), tmp_path_factory.mktemp("seaweedfs")) as variables:
        with pytest.MonkeyPatch.context() as patch:
            bucket = new_bucket(variables, patch)
        yield bucket, variables


@pytest.fixture
def seaweedfs_bucket(seaweedfs, monkeypatch):
    """The URI of an empty prefix. SeaweedFS is slow to add buckets while it warms up."""
    bucket, variables = seaweedfs
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return f"{bucket}/{uuid.uuid4().hex}"
