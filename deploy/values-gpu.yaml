# Example values for a GPU cluster, with the trial S3 server of deploy/seaweedfs.yaml.
images:
  registry: registry.example.org
  repository: hilum

store:
  uri: s3://hilum/store
  endpoint: http://seaweedfs:8333
  addressing: path
  credentialsSecret: hilum-s3

jobs:
  gpuPlacement:
    runtimeClassName: nvidia  # remove it if NVIDIA's is the nodes' default runtime

retraining:
  lungs:
    # schedule: "0 2 * * 6"
    spec:
      data: {source: s3://datasets/lungs}
      detection: {models: [{startFrom: lungs}]}
      promotion: {name: lungs}

test:
  gpus: true
