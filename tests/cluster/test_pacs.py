"""A night's work: from a PACS behind HTTPS and a token, through the chart's CronJob, and back."""

import json
import os

import pytest
from ruamel.yaml import YAML

from hilum.store import open_store
from tests.released.conftest import pins, released_store  # noqa: F401
from tests.support.cluster import STORE, eventually
from tests.support.commands import ROOT
from tests.support.dciodvfy import list_errors
from tests.support.gateway import Answer, Gateway
from tests.support.studies import THRESHOLD, read_phantom, shows_a_name, write_study

TOKEN = "a-token-for-the-pacs"
MODEL = "s3://datasets/models/nightly.safetensors"


@pytest.fixture
def gateway(cluster, orthanc, tmp_path):
    if not (address := os.environ.get("HILUM_TEST_NODE_ADDRESS")):
        pytest.skip("HILUM_TEST_NODE_ADDRESS does not say where pods can reach this machine")
    with Gateway(orthanc, tmp_path / "ca.crt", address) as proxy:
        cluster.kubectl("create", "configmap", "pacs-ca", "--from-file", proxy.ca_file)
        cluster.kubectl("create", "secret", "generic", "pacs", f"--from-literal=token={TOKEN}")
        yield proxy


@pytest.fixture
def nightly(cluster, gateway, released_store, pins):  # noqa: F811
    """The example job, which the chart now has a server and a CronJob for."""
    model = released_store / pins["models"]["detection"]
    open_store("s3://datasets/models").upload("nightly.safetensors", model)
    document = YAML(typ="safe").load(ROOT / "jobs/predict-nightly.yaml")
    document["spec"]["prediction"] |= {"model": MODEL, "threshold": THRESHOLD}
    document["spec"]["resources"] = {"device": "cpu"}
    server = {"url": gateway.url, "tokenSecret": "pacs", "caConfigMap": "pacs-ca", "settleS": 0}
    values = {
        "dicom": {"destination": "s3://datasets/dicom", "servers": {"pacs": server}},
        "predictions": {"nightly": {"spec": document["spec"]}},
    }
    cluster.helm_upgrade(values=values)
    return document


def test_a_nights_studies_are_read_and_answered(
    cluster, nightly, gateway, orthanc, phantoms, tmp_path
):
    write_study(tmp_path / "ct", read_phantom(phantoms, 0), BodyPartExamined="CHEST")
    orthanc.add(tmp_path / "ct")
    store, uploads = open_store(STORE), []
    earlier = set(store.entries())

    def check_token_and_reject_one_file(request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Answer(401)
        if request.method == "POST":
            uploads.append(request)
            return Answer(409) if len(uploads) == 1 else None
        return None

    gateway.rule = check_token_and_reject_one_file
    cluster.kubectl("create", "job", "tonight", "--from=cronjob/hilum-predict-nightly")
    name = eventually(lambda: cluster.get("trainingruns"))[0]["metadata"]["name"]
    assert cluster.until(name, phase="Failed")["reason"] == "SendFailed"
    cluster.patch(name, {"retry": 1})
    status = cluster.until(name, phase="Complete")
    assert "1 DICOM file was sent" in status["remark"]
    assert len(uploads) == 3

    results = orthanc.list_instances(Manufacturer="Hilum*")
    assert sorted(result.Modality for result in results) == ["SEG", "SR"]
    for result in results:
        result.save_as(tmp_path / "result.dcm")
        assert list_errors(tmp_path / "result.dcm") == []
    assert len(list(open_store(status["dicom"]).entries())) == 2

    shown = json.dumps([status, cluster.events(name)])
    shown += cluster.kubectl("logs", "deployment/hilum-controller").stdout
    for content in (shown.encode(), *(store.read(e.key) for e in set(store.entries()) - earlier)):
        assert not shows_a_name(content)
        assert TOKEN.encode() not in content

    nightly["spec"]["prediction"]["send"] = "dicomweb://elsewhere"
    cluster.apply(nightly)
    refused = cluster.until("predict-nightly", phase="Failed", reason="Refused")
    assert "does not list the DICOMweb server elsewhere. It lists: pacs." in refused["message"]
