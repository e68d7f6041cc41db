from hilum.controller import election
from hilum.controller.api import Api
from hilum.controller.election import Election
from tests.support.cluster import eventually


def test_one_controller_leads_until_it_resigns_or_falls_silent(cluster, monkeypatch):
    api = Api.connect(cluster.namespace)
    first, second = (Election(api, "contested", name) for name in ("first", "second"))
    assert [one.is_leader() for one in (first, second, first, second)] == [True, False, True, False]

    first.resign()
    assert (second.is_leader(), first.is_leader()) == (True, False)

    monkeypatch.setattr(election, "DURATION_S", 1)
    eventually(first.is_leader, timeout_s=30)
    assert not second.is_leader()
