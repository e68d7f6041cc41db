"""These run against the cluster of KUBECONFIG, if HILUM_TEST_IMAGES names its images."""

import os

import pytest

from hilum.store import open_store
from tests.support.cluster import installed_cluster, tiny_document


def upload(folder, uri, pattern="*.*"):
    target = open_store(uri)
    for path in folder.rglob(pattern):
        target.upload(path.relative_to(folder).as_posix(), path)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, phantoms):
    if "HILUM_TEST_IMAGES" not in os.environ:
        why = os.environ.get("HILUM_TEST_NO_CLUSTER") or "`make test-cluster` starts one"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no test cluster: {why}")
    template = {"spec": tiny_document(source="s3://datasets/growing")["spec"]}
    values = {"retraining": {"lungs": template}}
    with (
        installed_cluster(tmp_path_factory.mktemp("cluster"), values) as (cluster, variables),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        upload(phantoms, "s3://datasets/phantoms")
        yield cluster


@pytest.fixture(scope="session")
def helm4(cluster):
    return os.environ.get("HILUM_TEST_HELM4") or pytest.skip("HILUM_TEST_HELM4 is not set")


@pytest.fixture(autouse=True)
def _no_run_outlives_its_test(cluster):
    yield
    cluster.kubectl("delete", "trainingruns", "--all")
