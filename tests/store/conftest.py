import pytest

from tests.support.s3_proxy import proxied


@pytest.fixture
def proxy(bucket, monkeypatch):
    with proxied(monkeypatch) as running:
        yield running
