apiVersion: hilum.dev/v1alpha1
kind: TrainingRun
metadata:
  name: tiny
spec:
  data:
    source: given by each test
  split:
    testSubsets: [0]
  detection:
    preprocessing:
      spacingMm: [2, 2, 2]
    sampling:
      patchVoxels: [16, 16, 16]
    models:
      - backbone: {layers: [1, 1], channels: 8, growth: 8}
        headChannels: 16
  training:
    epochs: 2
    stepsPerEpoch: 10
    batchSize: 8
    warmupSteps: 5
  resources:
    device: cpu
    processes: 1
    loaderWorkers: 0
    preprocessShards: 2
