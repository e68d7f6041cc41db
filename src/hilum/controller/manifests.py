"""The Job, and for several nodes the Service, of one attempt at a step."""

from collections import ChainMap

from hilum.controller.api import Object
from hilum.controller.site import SiteConfig
from hilum.errors import StoppedError
from hilum.pipeline.step import Step, digest
from hilum.spec.resources import Placement, Requests
from hilum.spec.run import RunSpec

RUN_LABEL = "hilum.dev/run"
RUN_UID_LABEL = "hilum.dev/run-uid"
KIND_LABEL = "hilum.dev/step-kind"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
FEWEST_PODS_ANNOTATION = "kueue.x-k8s.io/job-min-parallelism"
STEP_ANNOTATION = "hilum.dev/step"
ATTEMPT_ANNOTATION = "hilum.dev/attempt"
SETTINGS_ANNOTATION = "hilum.dev/settings"
STEP_CONTAINER = "step"
RENDEZVOUS_PORT = 29500


def job_name(owner: Object, step: Step) -> str:
    """Return a DNS label that is fixed for each attempt, so that none is started twice."""
    unique = digest(owner["metadata"]["uid"], step.name)[:8]
    return f"{step.kind}-{owner['metadata']['name'][:30].rstrip('-')}-{unique}-{step.attempt}"


def settings_digest(spec: RunSpec, step: Step, site: SiteConfig) -> str:
    """Hash the settings of a Job that a user may change while it waits."""
    requests = getattr(spec.resources.steps, step.kind)
    placements = [spec.placement, spec.gpu_placement] if step.gpus else [spec.placement]
    chosen = [block.model_dump(exclude_unset=True) for block in (requests, *placements)]
    chosen.append(site.model_dump(exclude={"images"}))  # a run keeps its own
    return digest(chosen, step.shards, step.nodes, step.processes, step.gpus)


def build_job(
    owner: Object, spec: RunSpec, step: Step, uri: str, image: str, site: SiteConfig
) -> Object:
    name, placement = job_name(owner, step), _merge_placement(spec, step, site)
    labels = {
        "app.kubernetes.io/managed-by": "hilum",
        RUN_LABEL: owner["metadata"]["name"],
        RUN_UID_LABEL: owner["metadata"]["uid"],
        KIND_LABEL: step.kind,
    }
    annotations = {
        STEP_ANNOTATION: step.name,
        ATTEMPT_ANNOTATION: str(step.attempt),
        SETTINGS_ANNOTATION: settings_digest(spec, step, site),
    }
    pod = _build_pod(spec, step, name, uri, image, site)
    pod |= placement.model_dump(exclude={"queue"}, exclude_none=True)
    pod_metadata = {
        "labels": site.pod_metadata.get("labels", {}) | labels,
        "annotations": site.pod_metadata.get("annotations", {})
        | annotations
        | {"kubectl.kubernetes.io/default-container": STEP_CONTAINER},
    }
    if placement.queue and step.shards > 1:  # shards can take turns, in a queue too small for all
        annotations[FEWEST_PODS_ANNOTATION] = "1"
    indexed = {"completionMode": "Indexed", "completions": step.pods, "parallelism": step.pods}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": name,
            "labels": labels | ({QUEUE_LABEL: placement.queue} if placement.queue else {}),
            "annotations": annotations,
            "ownerReferences": [build_reference(owner) | {"controller": True}],
        },
        "spec": {
            "suspend": bool(placement.queue),  # Kueue lifts it
            "backoffLimit": 0,  # the controller decides what is worth another attempt
            "podFailurePolicy": _build_failure_policy(step),
            "template": {"metadata": pod_metadata, "spec": pod},
            **(indexed if step.runs_as.endswith("shards") or step.nodes > 1 else {}),
        },
    }


def build_headless_service(created_job: Object) -> Object:
    """Build the Service that gives a Job's pods DNS names, and is deleted with the Job."""
    name = created_job["metadata"]["name"]
    owner = build_reference(created_job | {"apiVersion": "batch/v1", "kind": "Job"})
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {"batch.kubernetes.io/job-name": name},
            "ports": [{"name": "rendezvous", "port": RENDEZVOUS_PORT}],
        },
    }


def build_reference(item: Object) -> Object:
    identity = {key: item["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": item["apiVersion"], "kind": item["kind"], **identity}


def _build_failure_policy(step: Step) -> Object:
    """Have a disrupted pod replaced, unless it has peers: they can only restart together."""
    action = "FailJob" if step.nodes > 1 else "Ignore"
    # Without the container's name, a sidecar that is stopped at the pod's end would match too.
    stopped = {
        "containerName": STEP_CONTAINER,
        "operator": "In",
        "values": [StoppedError.exit_status],
    }
    return {
        "rules": [
            {"action": action, "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            {"action": action, "onExitCodes": stopped},
        ]
    }


def _build_pod(
    spec: RunSpec, step: Step, name: str, uri: str, image: str, site: SiteConfig
) -> Object:
    env: list[Object] = [
        {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    ]
    if step.nodes > 1:
        env += [
            {"name": "PET_MASTER_ADDR", "value": f"{name}-0.{name}"},
            {"name": "PET_MASTER_PORT", "value": str(RENDEZVOUS_PORT)},
        ]
    scratch_gib = _merge_requests(spec, step, site).scratch_gib
    if scratch_gib:  # the disk itself shows no limit
        env.append({"name": "HILUM_SCRATCH_GIB", "value": str(scratch_gib)})
    if site.data_folders:  # a link in one could otherwise lead to the pod's own credentials
        env.append({"name": "HILUM_DATA_VOLUMES", "value": ":".join(site.data_folders)})
    if not step.gpus:  # a default NVIDIA runtime would otherwise be free to show every card
        env.append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})
    mounts = [{"name": "scratch", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}]
    resources, scratch = _build_resources(spec, step, site), {}
    if scratch_gib and _merge_placement(spec, step, site).queue:
        # Kueue never admits a request that its queue does not cover, and few queues cover this.
        del resources["requests"]["ephemeral-storage"]
        scratch["sizeLimit"] = resources["limits"].pop("ephemeral-storage")
    volumes = [
        {"name": "scratch", "emptyDir": scratch},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
    ]

    server = site.dicom.grant(spec, step)
    env += [{"name": "HILUM_DICOM_DESTINATION", "value": site.dicom.destination}, *server.env]
    mounts += server.volume_mounts
    volumes += server.volumes

    container = site.container | {
        "name": STEP_CONTAINER,
        "image": image,
        "args": ["step", uri],
        "env": [*env, *site.container.get("env", [])],
        "volumeMounts": [*mounts, *site.container.get("volumeMounts", [])],
        "resources": resources,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return site.pod | {
        "containers": [container],
        "volumes": [*volumes, *site.pod.get("volumes", [])],
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # As process 1, Python would not die of a SIGTERM that came before its handler.
        "shareProcessNamespace": True,
        **({"subdomain": name} if step.nodes > 1 else {}),
    }


def _merge_requests(spec: RunSpec, step: Step, site: SiteConfig) -> Requests:
    own = getattr(spec.resources.steps, step.kind).model_dump(exclude_none=True)
    return Requests.model_validate(getattr(site.steps, step.kind).model_dump() | own)


def _build_resources(spec: RunSpec, step: Step, site: SiteConfig) -> Object:
    asked = _merge_requests(spec, step, site)
    limits = {site.gpu_resource: str(step.gpus)} if step.gpus else {}
    for resource, gib in (("memory", asked.memory_gib), ("ephemeral-storage", asked.scratch_gib)):
        if gib:
            limits[resource] = f"{round(gib * 1024)}Mi"
    requests = dict(limits)
    if asked.cpus:
        limits["cpu"] = f"{round(asked.cpus * 1000)}m"
        requests["cpu"] = f"{round(min(asked.reserved_cpus or asked.cpus, asked.cpus) * 1000)}m"
    return {"limits": limits, "requests": requests}


def _merge_placement(spec: RunSpec, step: Step, site: SiteConfig) -> Placement:
    """Merge placements. A run adds selectors and tolerations, and overrides the site's others."""
    if step.gpus:
        layers = [site.placement, site.gpu_placement, spec.placement, spec.gpu_placement]
    else:
        layers = [site.placement, spec.placement]
    merged = {k: v for layer in layers for k, v in layer.model_dump(exclude_none=True).items()}
    merged["nodeSelector"] = dict(ChainMap(*(layer.node_selector for layer in layers)))
    merged["tolerations"] = [toleration for layer in layers for toleration in layer.tolerations]
    return Placement.model_validate(merged)
