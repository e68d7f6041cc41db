"""The cluster tutorial's own commands, from zip archives to a model on a workstation's disk."""

import socket

import pytest

from hilum.formats.findings import read_marks
from tests.support.commands import hilum
from tests.support.tutorials import follow, tutorial


def marks_in(folder):
    return read_marks("marks", (folder / "detections.csv").read_bytes(), with_sizes=True)


def with_site_values(page, namespace):
    """The fixture has done the installation, with TLS for its S3 server."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    page = page[page.index("\n## 2. ") :]
    for theirs, ours in {
        "--namespace hilum\n": f"--namespace {namespace}\n",
        "8333:8333": f"{port}:8333",
        "http://127.0.0.1:8333": f"https://127.0.0.1:{port}",
    }.items():
        assert page.count(theirs) == 1
        page = page.replace(theirs, ours)
    return page


def test_a_users_whole_week(cluster, tmp_path, monkeypatch):
    own_config = tmp_path / "kubeconfig"  # as the tutorial changes its context
    own_config.write_text(cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
    (folder := tmp_path / "week").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("KUBECONFIG", str(own_config))
        for variable in ("HILUM_STORE", "HILUM_S3_ENDPOINT", "AWS_SECRET_ACCESS_KEY"):
            patch.delenv(variable)
        follow(with_site_values(tutorial("cluster"), cluster.namespace), folder)

    runs = {run["metadata"]["name"]: run["status"] for run in cluster.get("trainingruns")}
    first, predicted = runs.pop("nodules"), runs.pop("new-scans")
    ((name, second),) = runs.items()
    assert first["promotion"]["reason"] == "FirstModel"
    assert second["promotion"]["reason"] == "GatePassed"
    gain = second["results"][0]["score"] - first["results"][0]["score"]
    assert second["promotion"]["gain"] == pytest.approx(gain)
    assert "Promoted" in {event["reason"] for event in cluster.events(name)}

    assert (predicted["score"], predicted["usage"]["scans"]["accepted"]) == ("none", 2)
    assert '"shard 2 of 2"' in hilum("logs", "new-scans", "--step=predict").stdout

    assert not (folder / "hilum-store").exists()
    in_pods, alone = marks_in(folder / "from-cluster"), marks_in(folder / "from-file")
    assert list(in_pods) == list(alone) == ["phantom-4-0", "phantom-5-0"]
    for scan, marks in alone.items():  # the pods have another build of torch
        assert in_pods[scan].rows() == pytest.approx(marks.rows(), abs=0.002)
