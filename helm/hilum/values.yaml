# One release serves one namespace. Unknown keys are refused.

images:
  # Images are REPOSITORY/TARGET:TAG, one for each target of the Dockerfile. Required.
  repository: ""
  # A registry, or a mirror of one, to put before the repository.
  registry: ""
  # Defaults to the chart's appVersion. A run keeps the images that it started with.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

store:
  # Where results are kept: s3://bucket/prefix. Required.
  uri: ""
  # URL of MinIO or another compatible server. Empty means Amazon S3.
  endpoint: ""
  region: ""
  addressing: auto
  # An existing Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY ...
  credentialsSecret: ""
  # ... or annotations that give the controller's and the jobs' service accounts an identity.
  workloadIdentity: {}
  # An existing ConfigMap whose key ca.crt holds the authority that signed the endpoint.
  caConfigMap: ""

# Claims that job pods mount read-only at /data/NAME, as in [{name: luna16, claim: luna16}].
dataVolumes: []

controller:
  # More than one stand by behind a Lease.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 200Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

jobs:
  # What each kind of step asks for, unless the run's resources.steps says otherwise.
  steps:
    index: {cpus: 1, memoryGib: 4, scratchGib: 4}
    preprocess: {cpus: 1, memoryGib: 6, scratchGib: 4}
    mask: {cpus: 2, memoryGib: 8, scratchGib: 2}
    train: {cpus: 8, reservedCpus: 4, memoryGib: 16, scratchGib: 20}
    detect: {cpus: 2, memoryGib: 8, scratchGib: 2}
    segment: {cpus: 2, memoryGib: 12, scratchGib: 2}
    explain: {cpus: 4, reservedCpus: 2, memoryGib: 8, scratchGib: 20}
    review: {cpus: 1, memoryGib: 2, scratchGib: 2}
    fuse: {cpus: 4, reservedCpus: 2, memoryGib: 8, scratchGib: 20}
    ensemble: {cpus: 1, memoryGib: 4, scratchGib: 4}
    predict: {cpus: 2, memoryGib: 12, scratchGib: 4}
    collect: {cpus: 1, memoryGib: 4, scratchGib: 4}
    evaluate: {cpus: 1, memoryGib: 2, scratchGib: 4}
    promote: {cpus: 1, memoryGib: 4, scratchGib: 4}
  # As a run's spec.placement and spec.gpuPlacement, which add selectors and tolerations to
  # these, and may name another class or queue.
  placement: {}
  gpuPlacement:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  gpuResource: nvidia.com/gpu
  # Time to write a checkpoint after SIGTERM.
  terminationGraceS: 120
  # Further variables, as in {NCCL_DEBUG: INFO}.
  env: {}
  podLabels: {}
  podAnnotations: {}

# Whom all pods run as. It must be able to read the data volumes.
user:
  runAsUser: 10001
  runAsGroup: 10001
  supplementalGroups: []

# Each entry makes a CronJob RELEASE-retrain-NAME, which starts a fresh run from `spec`:
#
#   lungs:
#     schedule: "0 2 * * 6"  # leave it out to start runs only with `kubectl create job --from`
#     spec:
#       data: {source: s3://datasets/lungs}
#       detection: {models: [{startFrom: lungs}]}  # the first run starts from nothing
#       promotion: {name: lungs}
retraining: {}

monitoring:
  # annotations: prometheus.io/scrape on the pods.
  # operator: a PodMonitor, a ServiceMonitor and a PrometheusRule. none: neither.
  scrape: annotations
  # For the operator's objects: the scrape interval, and the labels that your Prometheus selects.
  interval: 30s
  labels: {}
  # ConfigMaps with this label, for Grafana's sidecar. Empty installs no dashboards.
  dashboardLabel: grafana_dashboard

test:
  # Have `helm test` train on two GPUs, over NCCL.
  gpus: false

# Set to false for a second release in the cluster: the first one owns the CRD.
installCRD: true
