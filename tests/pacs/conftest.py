import pytest

from hilum.dicomweb import connection
from hilum.telemetry import log_to
from tests.released.conftest import pins, released_store  # noqa: F401
from tests.support.gateway import Gateway
from tests.support.studies import read_phantom, write_study


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setenv("HILUM_DICOMWEB_SETTLE_S", "0")
    monkeypatch.setattr(connection, "FIRST_PAUSE_S", 0.01)


@pytest.fixture
def gateway(orthanc):
    with Gateway(orthanc) as proxy:
        yield proxy


@pytest.fixture
def add_study(orthanc, tmp_path):
    """Put a series into the PACS, and return its UID. Its files stay in `made/UID`."""

    def add(*arguments, **tags):
        series = write_study(tmp_path / "made/new", *arguments, **tags)
        orthanc.add((tmp_path / "made/new").rename(tmp_path / "made" / series))
        return series

    return add


@pytest.fixture
def events():
    logged = []
    with log_to(lambda level, event: logged.append(dict(event))):
        yield logged


@pytest.fixture
def detector(released_store, pins):  # noqa: F811
    return released_store / pins["models"]["detection"]


@pytest.fixture
def add_chest(add_study, phantoms):
    def add(subset, **tags):
        image = read_phantom(phantoms, subset)
        return add_study(image, f"P{subset}", **{"BodyPartExamined": "CHEST"} | tags)

    return add
