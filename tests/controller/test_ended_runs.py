"""Runs that ended under a controller which set fewer conditions."""

from unittest.mock import Mock

import pytest

from hilum.controller.loop import Controller
from hilum.controller.site import SiteConfig
from hilum.store import open_store

THEN = "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("shown", "holding"),
    [
        ({"phase": "Complete"}, "Ready"),
        ({"phase": "Failed", "reason": "OutOfMemory", "message": "Raise it."}, "Stalled"),
    ],
)
def test_an_ended_run_gets_the_conditions_it_lacks_and_nothing_else(tmp_path, shown, holding):
    old = {"type": shown["phase"], "status": "True", "lastTransitionTime": THEN}
    metadata = {"name": "old", "uid": "uid", "generation": 1, "creationTimestamp": THEN}
    run = {
        "metadata": metadata | {"resourceVersion": "7"},
        "status": shown | {"observedGeneration": 1, "conditions": [old]},
    }
    api = Mock()
    controller = Controller(api, open_store(str(tmp_path)), SiteConfig(images={}), Mock())
    controller._runs._store_object(run, exists=True)

    controller._reconcile_run("uid")
    path, (guard, change) = api.patch.call_args.args
    assert (path, guard["value"]) == ("trainingruns/old/status", "7")
    true = {c["type"]: c for c in change["value"] if c["status"] == "True"}
    assert set(true) == {shown["phase"], holding}
    assert true[shown["phase"]]["lastTransitionTime"] == THEN
    assert true[holding]["message"] == shown.get("message", "")

    run["status"]["conditions"] = change["value"]
    controller._reconcile_run("uid")
    assert len(api.mock_calls) == 1
    assert not list(tmp_path.iterdir())
