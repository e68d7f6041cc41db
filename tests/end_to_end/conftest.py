import pytest

from tests.support.commands import hilum_json, tiny_run

SMALL = "backbone: {layers: [1, 1], channels: 8, growth: 8}, headChannels: 16"
TWO_BY_TWO = [
    "split={folds: 2}",
    f"detection.models=[{{name: a, {SMALL}}}, {{name: b, seed: 1, {SMALL}}}]",
    "detection.ensemble.members=[a, b]",
    "training={epochs: 1, stepsPerEpoch: 300, batchSize: 8, warmupSteps: 20}",
    "data.caveat='Phantoms <script>alert(1)</script>'",
]


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def arguments(phantoms, store):
    """Of a run with two members and two folds."""
    return tiny_run(phantoms, store, *TWO_BY_TWO)


@pytest.fixture(scope="session")
def run(arguments):
    return hilum_json("run", *arguments)
