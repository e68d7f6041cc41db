"""A namespace with the chart and the trial S3 server in it, driven through kubectl and helm."""

import json
import os
import re
import subprocess
import time
import uuid
from contextlib import contextmanager

import trustme
from ruamel.yaml import YAML

from hilum.spec.loading import load_run
from hilum.spec.resources import StepRequests
from tests.support.commands import ROOT, TINY_RUN

CHART = ROOT / "helm/hilum"
STORE = "s3://hilum/store"
ACCOUNT = {"AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}
SMALL_POD = {"cpus": 2, "reservedCpus": 0.01, "memoryGib": 2, "scratchGib": 1}


def eventually(look, timeout_s=300, describe=lambda: ""):
    """The first true value of `look`."""
    deadline = time.monotonic() + timeout_s
    while not (value := look()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s in vain\n{describe()}"
        time.sleep(0.7)
    return value


class Cluster:
    def __init__(self, namespace):
        self.namespace = namespace

    def call(self, program, *arguments, stdin=None, check=True):
        command = [program, "--namespace", self.namespace, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=600)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def kubectl(self, *arguments, **options):
        return self.call("kubectl", *arguments, **options)

    def get(self, *what):
        found = json.loads(self.kubectl("get", *what, "--output=json").stdout)
        return found.get("items", found)

    def apply(self, document, *arguments, **options):
        return self.kubectl(
            "apply", "--filename=-", *arguments, stdin=json.dumps(document), **options
        )

    def helm_upgrade(self, *arguments, values=None):
        command = ["upgrade", "hilum", CHART, "--install", "--wait", "--reuse-values", "--values=-"]
        self.call("helm", *command, *arguments, stdin=json.dumps(values or {}))

    def start(self, name, *changes, source="s3://datasets/phantoms"):
        self.apply(tiny_document(f"metadata.name={name}", *changes, source=source))

    def retrain(self, template, job):
        """The name of the run that the chart's CronJob starts, once that is complete."""
        self.kubectl("create", "job", job, f"--from=cronjob/hilum-retrain-{template}")
        self.kubectl("wait", "--for=condition=Complete", f"job/{job}", "--timeout=2m")
        name = self.kubectl("logs", f"job/{job}").stdout.strip()
        self.until(name, phase="Complete")
        return name

    def patch(self, name, spec):
        self.kubectl(
            "patch", "trainingrun", name, "--type=merge", "--patch", json.dumps({"spec": spec})
        )

    def status(self, name):
        return self.get("trainingrun", name).get("status", {})

    def until(self, name, **wanted):
        """The run's status, once it has these values. It must not fail unless that is wanted."""

        def look():
            run = self.get("trainingrun", name)
            status = run.get("status", {})
            if status.get("observedGeneration") != run["metadata"]["generation"]:
                return None
            matches = wanted.items() <= status.items()
            assert matches or status["phase"] not in ("Failed", "Complete"), status
            assert status.get("reason") != "ControllerError", status
            return matches and status

        return eventually(
            look, describe=lambda: self.kubectl("describe", "trainingrun", name).stdout
        )

    def from_run(self, plural, name, kind=None):
        selector = f"hilum.dev/run={name}" + (f",hilum.dev/step-kind={kind}" if kind else "")
        return self.get(plural, "--selector", selector)

    def training_pod(self, name, other_than=()):
        """The name of a pod that has trained for some steps."""

        def look():
            for pod in self.from_run("pods", name, "train"):
                pod_name = pod["metadata"]["name"]
                if (
                    pod_name not in other_than
                    and '"training"' in self.kubectl("logs", pod_name, check=False).stdout
                ):
                    return pod_name
            return None

        return eventually(look, describe=lambda: self.status(name))

    def admit(self, job, **spec):
        """Do as Kueue does, given a Job's metadata."""
        patch = json.dumps({"spec": {"suspend": False} | spec})
        self.kubectl("patch", "job", job["name"], "--patch", patch)

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod}/eviction"
        self.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))

    def python_in(self, pod, code):
        return self.kubectl("exec", pod, "--", "python", "-c", code, check=False)

    def events(self, name):
        return self.get("events", "--field-selector", f"involvedObject.name={name}")


def tiny_document(*changes, source="s3://datasets/phantoms"):
    return load_run(TINY_RUN, changes, source).model_dump(mode="json", exclude_unset=True)


@contextmanager
def installed_cluster(folder, values):
    """Yields the cluster, and the variables that reach its S3 server from here."""
    cluster = Cluster(f"hilum-test-{uuid.uuid4().hex[:6]}")
    cluster.kubectl("create", "namespace", cluster.namespace)
    try:
        enforce = "pod-security.kubernetes.io/enforce=restricted"
        cluster.kubectl("label", "namespace", cluster.namespace, enforce)
        # With this quota, a pod is rejected unless it states all four.
        ample = "limits.cpu=1k,requests.cpu=1k,limits.memory=1Pi,requests.memory=1Pi"
        cluster.kubectl("create", "quota", "ample", f"--hard={ample}")
        _start_store(cluster, folder)
        cluster.helm_upgrade(values=_values(cluster) | values)
        cluster.kubectl("rollout", "status", "deployment/seaweedfs", "--timeout=5m")
        forward = ["kubectl", "-n", cluster.namespace, "port-forward", "service/seaweedfs", ":8333"]
        with (folder / "forward").open("w") as log, subprocess.Popen(forward, stdout=log) as tunnel:
            try:
                address = eventually(
                    lambda: re.search(r"127[\d.:]+", (folder / "forward").read_text())
                )
                site = {"HILUM_S3_ENDPOINT": f"https://{address[0]}", "HILUM_STORE": STORE}
                yield cluster, ACCOUNT | site | {"HILUM_S3_CA_FILE": str(folder / "ca.crt")}
            finally:
                tunnel.kill()
    finally:
        print(
            cluster.kubectl("logs", "deployment/hilum-controller", "--tail=30", check=False).stdout
        )
        cluster.kubectl("delete", "namespace", cluster.namespace, "--wait=false")


def create_credentials(cluster):
    literals = (f"--from-literal={key}={value}" for key, value in ACCOUNT.items())
    cluster.kubectl("create", "secret", "generic", "hilum-s3", *literals)


def _start_store(cluster, folder):
    authority = trustme.CA()
    certificate = authority.issue_cert("seaweedfs", "127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    pair = ["--cert", folder / "tls.crt", "--key", folder / "tls.key"]
    cluster.kubectl("create", "secret", "tls", "seaweedfs-tls", *pair)
    cluster.kubectl("create", "configmap", "seaweedfs-ca", "--from-file", folder / "ca.crt")
    create_credentials(cluster)

    *others, deployment = YAML(typ="safe").load_all(ROOT / "deploy/seaweedfs.yaml")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    container["image"] = os.environ.get("HILUM_TEST_STORE_IMAGE", container["image"])
    cluster.apply({"apiVersion": "v1", "kind": "List", "items": [*others, deployment]})


def _values(cluster):
    return {
        "images": {"repository": os.environ["HILUM_TEST_IMAGES"], "tag": "1"},
        "store": {
            "uri": STORE,
            "endpoint": "https://seaweedfs:8333",
            "addressing": "path",
            "credentialsSecret": "hilum-s3",
            "caConfigMap": "seaweedfs-ca",
        },
        "jobs": {
            "steps": dict.fromkeys(StepRequests.model_fields, SMALL_POD),
            "terminationGraceS": 20,
            # Another BLAS kernel than this process's would round a few resampled voxels otherwise.
            "env": {"OMP_NUM_THREADS": "1"}
            | {k: v for k, v in os.environ.items() if k.startswith("OPENBLAS_")},
        },
        "installCRD": _claim_definition(cluster),
    }


def _claim_definition(cluster):
    """Helm keeps the CRD of an earlier test run, and must be told that it is this release's now."""
    owner = f"meta.helm.sh/release-namespace={cluster.namespace}"
    found = cluster.kubectl("get", "crd/trainingruns.hilum.dev", "--output=json", check=False)
    if found.returncode:
        return True
    if "hilum-test-" not in found.stdout:  # a real installation's
        return False
    cluster.kubectl("annotate", "--overwrite", "crd/trainingruns.hilum.dev", owner)
    return True
