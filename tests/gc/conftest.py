import pytest

from hilum.store import open_store


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path / "store"))


@pytest.fixture(params=["folder", "bucket"])
def any_store(request, store):
    if request.param == "folder":
        return store
    return open_store(f"{request.getfixturevalue('bucket')}/store")
