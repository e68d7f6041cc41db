# Values of Hilum's Helm chart; see docs/cluster.md. A release serves only its own namespace.
# Unknown keys are refused.

images:
  # Required: the REPOSITORY that you gave to `make images`. Each image is REPOSITORY/TARGET:TAG,
  # where TARGET is a target of the Dockerfile.
  repository: ""
  # A registry or registry mirror, put in front of the repository.
  registry: ""
  # Defaults to the chart's appVersion. A run keeps the images that it started with.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

store:
  # Required: where results are kept, as s3://bucket/prefix.
  uri: ""
  # URL of an S3-compatible server, such as SeaweedFS or MinIO. Empty means Amazon S3.
  endpoint: ""
  region: ""
  # Whether the bucket's name goes in the URL's path or host name: auto, path or virtual.
  addressing: auto
  # The name of an existing Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""
  # In place of a Secret: annotations that give the service accounts of the controller and the
  # Jobs a cloud identity. For EKS Pod Identity or a node's role, leave both empty.
  workloadIdentity: {}
  # For a private certificate authority: the name of an existing ConfigMap whose key ca.crt holds
  # the authority's certificate.
  caConfigMap: ""

# PersistentVolumeClaims with scans, as in [{name: luna16, claim: luna16}]. The Jobs' pods mount each
# read-only at /data/NAME. A symbolic link that leads out of its volume is not followed.
dataVolumes: []

# For prediction runs that read from a PACS, or write DICOM results (docs/pacs.md).
dicom:
  # Where DICOM files are kept, as s3://bucket/prefix on the store's server. They hold patients'
  # names, so it must be outside store.uri.
  destination: ""
  # The DICOMweb servers that runs may name as dicomweb://NAME. Only url is required:
  #
  #   pacs:
  #     url: https://pacs.example.org/dicom-web
  #     tokenSecret: pacs-token     # an existing Secret with the key token
  #     basicAuthSecret: pacs-user  # or one with the keys username and password
  #     caConfigMap: hospital-ca    # an existing ConfigMap with the key ca.crt
  #     patienceS: 300              # how long an outage is waited out
  #     settleS: 30                 # how long a series must stay unchanged to count as whole
  servers: {}

controller:
  # With more than one, a leader is elected and the others stand by.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 200Mi}
    limits: {cpu: 1, memory: 512Mi}
  nodeSelector: {}
  tolerations: []

jobs:
  # The resources of each kind of step. A run's resources.steps overrides them. cpus is the limit,
  # reservedCpus the request if that is lower, and scratchGib the local disk.
  steps:
    index: {cpus: 1, memoryGib: 4, scratchGib: 4}
    check: {cpus: 1, reservedCpus: 0.5, memoryGib: 4, scratchGib: 1}
    preprocess: {cpus: 1, memoryGib: 6, scratchGib: 4}
    mask: {cpus: 2, memoryGib: 8, scratchGib: 2}
    train: {cpus: 8, reservedCpus: 4, memoryGib: 16, scratchGib: 20}
    detect: {cpus: 2, memoryGib: 8, scratchGib: 2}
    segment: {cpus: 2, memoryGib: 12, scratchGib: 2}
    features: {cpus: 4, reservedCpus: 2, memoryGib: 8, scratchGib: 20}
    explain: {cpus: 4, reservedCpus: 2, memoryGib: 8, scratchGib: 20}
    review: {cpus: 1, memoryGib: 2, scratchGib: 2}
    fuse: {cpus: 4, reservedCpus: 2, memoryGib: 8, scratchGib: 20}
    ensemble: {cpus: 1, memoryGib: 4, scratchGib: 4}
    predict: {cpus: 2, memoryGib: 12, scratchGib: 4}
    measure: {cpus: 1, memoryGib: 6, scratchGib: 4}
    collect: {cpus: 1, memoryGib: 4, scratchGib: 4}
    deliver: {cpus: 1, memoryGib: 4, scratchGib: 4}
    evaluate: {cpus: 1, memoryGib: 2, scratchGib: 4}
    promote: {cpus: 1, memoryGib: 4, scratchGib: 4}
  # Where the Jobs' pods go, with the fields of a run's spec.placement (docs/spec.md). gpuPlacement
  # is added for pods that use GPUs. A run can add node selectors and tolerations, and can name
  # another priority class, runtime class or queue.
  placement: {}
  gpuPlacement:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  # The resource name under which nodes offer their GPUs.
  gpuResource: nvidia.com/gpu
  # Seconds that a pod gets to save a checkpoint after SIGTERM.
  terminationGraceS: 120
  # Extra environment variables, as in {NCCL_DEBUG: INFO}.
  env: {}
  podLabels: {}
  podAnnotations: {}

# The user and groups that all pods run as. They must be able to read the data volumes.
# On OpenShift, which assigns its own, set `user: null`.
user:
  runAsUser: 10001
  runAsGroup: 10001
  supplementalGroups: []

# Scheduled retraining. Each entry makes a CronJob RELEASE-retrain-NAME, which starts a new run
# from `spec`:
#
#   lungs:
#     schedule: "0 2 * * 6"  # leave it out to start runs only with `kubectl create job --from`
#     spec:
#       data: {source: s3://datasets/lungs}
#       detection: {models: [{startFrom: lungs}]}  # the first run trains from scratch
#       promotion: {name: lungs}
retraining: {}

# Scheduled prediction runs, in the same form. Each makes a CronJob RELEASE-predict-NAME.
predictions: {}

monitoring:
  # How Prometheus finds the metrics (docs/monitoring.md):
  #   annotations: prometheus.io/scrape annotations on the pods
  #   operator:    a PodMonitor, a ServiceMonitor and a PrometheusRule, for the Prometheus Operator
  #   none:        neither
  scrape: annotations
  # With `operator`: the scrape interval, and the labels by which your Prometheus selects monitors.
  interval: 30s
  labels: {}
  # The label by which Grafana's sidecar finds the dashboards. Empty installs no dashboards.
  dashboardLabel: grafana_dashboard

test:
  # Makes `helm test` run `hilum doctor` and its training on two GPUs.
  gpus: false

# Installs the custom resource definition (CRD) of TrainingRun. Set it to false for a second release
# in the cluster, because the first one owns the CRD.
installCRD: true
