"""What managed clusters, meshes, Kueue and Helm 4 do to a run. The tests play the first three."""

import json
import re
import socket
from contextlib import contextmanager

import pytest

from tests.support.cluster import eventually, tiny_document
from tests.support.commands import hilum

EMPTY = "s3://datasets/nothing"
KUEUE = "kueue.x-k8s.io"
SAFE = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def own_image(cluster):
    deployment = cluster.get("deployment", "hilum-controller")
    return deployment["spec"]["template"]["spec"]["containers"][0]["image"]


def sidecar(cluster, **fields):
    return {
        "name": "mesh",
        "image": own_image(cluster),
        "command": ["sh", "-c", "trap 'exit 143' TERM; sleep 1000 & wait"],
        "securityContext": SAFE,
        "resources": {"requests": {"cpu": "1m"}, "limits": {"cpu": "1", "memory": "50Mi"}},
    } | fields


def as_cel(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)}: dyn({as_cel(v)})" for k, v in value.items()) + "}"
    return f"[{', '.join(map(as_cel, value))}]" if isinstance(value, list) else json.dumps(value)


@contextmanager
def injecting(cluster, additions):
    """Have the API server add to the pods of each named run, by path, as a webhook would."""
    if "MutatingAdmissionPolicy" not in cluster.kubectl("api-resources").stdout:
        pytest.skip("this cluster has no MutatingAdmissionPolicy")
    group = {"apiVersion": "admissionregistration.k8s.io/v1beta1"}
    group["metadata"] = {"name": cluster.namespace}
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["pods"],
    }
    mutations = [
        f"object.metadata.labels['hilum.dev/run'] != '{run}' ? [] : "
        f"[JSONPatch{{op: 'add', path: '{path}', value: {as_cel(value)}}}]"
        for run, values in ({"probe": {"/spec/hostname": "injected"}} | additions).items()
        for path, value in values.items()
    ]
    policy = {
        "reinvocationPolicy": "Never",
        "matchConstraints": {
            "resourceRules": [pods],
            "namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}
            },
            "objectSelector": {
                "matchExpressions": [{"key": "hilum.dev/run", "operator": "Exists"}]
            },
        },
        "mutations": [
            {"patchType": "JSONPatch", "jsonPatch": {"expression": m}} for m in mutations
        ],
    }
    items = [
        group | {"kind": "MutatingAdmissionPolicy", "spec": policy},
        group
        | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": cluster.namespace}},
    ]
    cluster.apply({"apiVersion": "v1", "kind": "List", "items": items})
    try:
        probe = lone_pod(sidecar(cluster), labels={"hilum.dev/run": "probe"})
        eventually(
            lambda: "injected" in cluster.apply(probe, "--dry-run=server", "-ojson").stdout, 30
        )
        yield
    finally:
        cluster.kubectl("delete", *(f"{one['kind']}/{cluster.namespace}" for one in items))


def lone_pod(container, volumes=(), labels=None):
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"containers": [container], "volumes": volumes, "securityContext": context}
    metadata = {"name": "lone", "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": spec | {"restartPolicy": "Never"},
    }


def test_containers_that_a_cluster_adds_hide_nothing(cluster):
    absent = sidecar(cluster, image="localhost/absent:1", imagePullPolicy="Never")
    ordinary = {"/spec/containers/0": sidecar(cluster)}
    as_openshift = {"runAsUser": 1000660000, "runAsGroup": 0}
    additions = {
        "native": {"/spec/initContainers": [sidecar(cluster, restartPolicy="Always")]},
        "unpulled": {"/spec/initContainers": [absent]},
        "ordinary": ordinary,
        "whole": ordinary | {f"/spec/securityContext/{k}": v for k, v in as_openshift.items()},
    }
    with injecting(cluster, additions):
        cluster.start("whole", "training.seed=19")
        for name in ("native", "unpulled", "ordinary"):
            cluster.start(name, source=EMPTY)
        (pod, *_) = eventually(lambda: cluster.from_run("pods", "whole"))
        assert [container["name"] for container in pod["spec"]["containers"]] == ["mesh", "step"]
        assert as_openshift.items() <= pod["spec"]["securityContext"].items()

        message = cluster.until("unpulled", reason="ImagePullFailed")["message"]
        assert "localhost/absent:1 cannot be pulled. The cluster added it" in message
        for name in ("native", "ordinary"):
            assert (
                "holds no DICOM" in cluster.until(name, phase="Failed", reason="Refused")["message"]
            )
            assert "holds no DICOM" in hilum("logs", name).stdout
        assert not any(s.get("failures") for s in cluster.until("whole", phase="Complete")["steps"])
        eventually(lambda: not any(cluster.from_run("pods", n) for n in ("ordinary", "whole")), 25)


@pytest.fixture
def workloads(cluster):
    """Kueue's Workload, with none of its schema."""
    if KUEUE in cluster.kubectl("api-versions").stdout:
        pytest.skip("this cluster has a Kueue of its own")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": schema}
    names = {"kind": "Workload", "plural": "workloads"}
    yield lambda: cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"workloads.{KUEUE}"},
            "spec": {"group": KUEUE, "scope": "Namespaced", "names": names, "versions": [version]},
        }
    )
    cluster.kubectl("delete", f"crd/workloads.{KUEUE}", "--ignore-not-found")
    cluster.kubectl("delete", "pods", "--selector=app.kubernetes.io/component=controller")


def test_a_queued_run_says_what_kueue_says_and_its_shards_take_turns(cluster, workloads):
    def waiting_job(kind):
        (job,) = eventually(lambda: cluster.from_run("jobs", "queued", kind))
        assert job["metadata"]["labels"][f"{KUEUE}/queue-name"] == "team-a"
        (container,) = job["spec"]["template"]["spec"]["containers"]
        assert set().union(*container["resources"].values()) == {"cpu", "memory"}
        return job["metadata"]

    unseen_before = ["detection.preprocessing.spacingMm=[3, 3, 3]", "resources.preprocessShards=2"]
    cluster.start("queued", "placement.queue=team-a", *unseen_before)
    assert "has not taken it up" in cluster.until("queued", reason="Queued")["message"]
    workloads()
    cluster.kubectl("wait", "--for=condition=Established", f"crd/workloads.{KUEUE}")
    cluster.admit(waiting_job("index"))

    job = waiting_job("preprocess")
    cause = "couldn't assign flavors to pod set main: insufficient unused quota for cpu"
    cluster.apply(
        {
            "apiVersion": f"{KUEUE}/v1beta2",
            "kind": "Workload",
            "metadata": {"name": "job", "labels": {f"{KUEUE}/job-uid": job["uid"]}},
            "status": {
                "conditions": [{"type": "QuotaReserved", "status": "False", "message": cause}]
            },
        }
    )
    cluster.until("queued", message=f"preprocess: Kueue has not admitted it: {cause}.")
    cluster.admit(job, parallelism=int(job["annotations"][f"{KUEUE}/job-min-parallelism"]))
    waiting_job("train")


def test_helm_4_does_not_call_a_failed_or_an_unseen_run_healthy(cluster, helm4, tmp_path):
    document = tiny_document("metadata.name=charted", source="/elsewhere")
    created = json.loads(cluster.apply(document, "--dry-run=server", "-ojson").stdout)
    assert created["status"]["observedGeneration"] < created["metadata"]["generation"]

    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/run.yaml").write_text(json.dumps(document))
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: run, version: 1.0.0}")
    done = cluster.call(helm4, "install", "run", tmp_path, "--wait", "--timeout=20s", check=False)
    cluster.call(helm4, "uninstall", "run")
    assert done.returncode
    assert re.search("charted.*status: Failed", done.stderr)


def test_the_train_image_finds_a_driver_where_gke_mounts_it(cluster):
    copy = "cp /usr/lib/*/libz.so.1 /usr/local/nvidia/lib64/libcuda.so.1"
    load = "python -c \"import ctypes; ctypes.CDLL('libcuda.so.1')\""
    container = sidecar(
        cluster,
        image=own_image(cluster).replace("/controller:", "/train:"),
        command=["sh", "-c", f"{copy} && {load}"],
        volumeMounts=[{"name": "driver", "mountPath": "/usr/local/nvidia/lib64"}],
    )
    cluster.apply(lone_pod(container, [{"name": "driver", "emptyDir": {}}]))
    try:
        eventually(lambda: cluster.get("pod", "lone")["status"]["phase"] in ("Succeeded", "Failed"))
        assert cluster.get("pod", "lone")["status"]["phase"] == "Succeeded"
    finally:
        cluster.kubectl("delete", "pod", "lone")


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this machine has no IPv6")
def test_the_controller_and_a_step_answer_on_ipv6_and_ipv4(cluster):
    fetch = """
from urllib.request import urlopen
print([urlopen(f"http://{host}:8080/metrics").status for host in ("[::1]", "127.0.0.1")])
"""
    cluster.start("served", "training={epochs: 1, stepsPerEpoch: 100000, batchSize: 4}")
    for pod in ("deployment/hilum-controller", cluster.training_pod("served")):
        assert cluster.python_in(pod, fetch).stdout == "[200, 200]\n"
