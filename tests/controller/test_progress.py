from dataclasses import replace
from unittest.mock import Mock

from hilum.controller import reconciler
from hilum.controller.diagnosis import JobView
from hilum.controller.display import build_status_view
from hilum.controller.site import SiteConfig
from hilum.monitoring.progress import Progress
from hilum.store import open_store
from tests.controller.conftest import NOW, OWNER
from tests.controller.test_reconcile import FIRST, SECOND, pod
from tests.monitoring.test_following import report
from tests.support.cluster import tiny_document


def test_kubectl_shows_the_training_that_is_under_way(scene):
    for step, progress in ((FIRST, Progress()), (SECOND, Progress().after(report(85)))):
        scene.jobs[step] = replace(scene.jobs[step], pods=[pod("Running")], progress=progress)
    scene.reconcile()
    shown = build_status_view(scene.status, OWNER, NOW)
    assert (shown["currentStep"], shown["trained"], shown["timeLeft"]) == (SECOND, "42%", "1h06m")

    scene.summaries[scene.keys[SECOND]] = {"diverged": False}
    scene.reconcile()
    assert not {"trained", "timeLeft"} & build_status_view(scene.status, OWNER, NOW).keys()


def test_progress_is_written_once_in_ten_seconds_however_often_it_changes(tmp_path, monkeypatch):
    resource, api = tiny_document(), Mock(namespace="hilum")
    resource["metadata"] |= {"uid": "abcdef01", "generation": 1, "creationTimestamp": str(NOW)}
    store, site = open_store(str(tmp_path)), SiteConfig(images={"preprocess": "image"})
    one = reconciler.Reconciler(resource, api, store, site)
    one.reconcile_once(resource, [], [])
    view = JobView(api.ensure.call_args.args[1], [pod("Running", "index")])

    api.patch.reset_mock()
    for second in range(60):
        monkeypatch.setattr(reconciler.time, "monotonic", lambda second=second: 1e9 + second)
        progress = Progress().after(report(second + 1))
        reconciler.get_run_folder(resource, store).save_progress("index", progress)
        one.reconcile_once(resource, [view], view.pods)
    written = [call.args[1][-1]["value"]["trained"] for call in api.patch.call_args_list]
    assert written == ["0%", "5%", "10%", "15%", "20%", "25%"]
