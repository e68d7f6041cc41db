"""A run can reach only the servers that the chart lists, and only from the steps that need them."""

import pytest

from hilum.controller import manifests
from hilum.controller.site import SiteConfig
from hilum.errors import RefusalError
from hilum.pipeline.step import Step
from hilum.spec.loading import load_run
from tests.controller.conftest import OWNER
from tests.support.commands import ROOT

SERVERS = {
    name: {
        "env": [{"name": name, "value": "x"}],
        "volumes": [{"name": name}],
        "volumeMounts": [{"name": name, "mountPath": "/x"}],
    }
    for name in ("pacs", "viewer")
}
SITE = SiteConfig(images={}, dicom={"destination": "s3://dicom", "servers": SERVERS})


def nightly(*changes):
    return load_run(ROOT / "jobs/predict-nightly.yaml", changes).spec


@pytest.mark.parametrize(
    ("kind", "servers"),
    [("index", ["pacs"]), ("preprocess", []), ("predict", []), ("deliver", ["viewer"])],
)
def test_a_pod_gets_only_the_server_that_it_talks_to(kind, servers):
    spec = nightly("prediction.send=dicomweb://viewer")
    SITE.refuse_other_paths(spec)
    SITE.dicom.refuse_unlisted(spec)
    step = Step(name=kind, kind=kind, key="", image="preprocess")
    pod = manifests.build_job(OWNER, spec, step, "uri", "image", SITE)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for part in (pod["volumes"], container["volumeMounts"], container["env"]):
        assert [one["name"] for one in part if one["name"] in SERVERS] == servers


@pytest.mark.parametrize("setting", ["data.source", "prediction.send"])
def test_an_unlisted_server_is_refused(setting):
    with pytest.raises(RefusalError, match=r"server other\. It lists: pacs, viewer"):
        SITE.dicom.refuse_unlisted(nightly(f"{setting}=dicomweb://other"))


def test_dicom_results_need_a_destination():
    plain = ["data={source: s3://scans}", "prediction.send=null"]
    site = SiteConfig(images={})
    site.dicom.refuse_unlisted(nightly(*plain))
    with pytest.raises(RefusalError, match=r"dicom\.destination"):
        site.dicom.refuse_unlisted(nightly(*plain, "prediction.writers=[dicom]"))
