# Classifies chest CT slices as normal, common pneumonia or COVID-19, on two GPUs.
# Sized for the public CC-CCII data set, in folders named CLASS/PATIENT/SCAN/.
#
#   kubectl apply --filename jobs/classification-pneumonia.yaml
#   hilum run jobs/classification-pneumonia.yaml --source /data/cc-ccii
#
# The run pauses for you to choose layers from their heat maps: see docs/classification.md.
apiVersion: hilum.dev/v1alpha1
kind: TrainingRun
metadata:
  name: classification-pneumonia
spec:
  data:
    source: s3://datasets/cc-ccii
  classification:
    preprocessing:
      window: [-1350, 150]  # in HU, for volumes; 8-bit pictures stay as they are
      bodyMask: true  # the air and the table around the body can give the class away
    # Without internet, give each model a file, as in weights: s3://models/resnet50.safetensors.
    models:
      - {name: vgg, backbone: vgg16.tv_in1k, rateFactor: 0.25}
      - {name: resnet, backbone: resnet50.a1_in1k}
      - {name: densenet, backbone: densenet121.ra_in1k}
    review: true
  training:
    epochs: 40
    stepsPerEpoch: 500
    batchSize: 32
  resources:
    device: gpu
    processes: 2
    steps:  # the whole set has about 400,000 slices, of 50 kB each once preprocessed
      index: {memoryGib: 4}
      train: {scratchGib: 30}
      explain: {scratchGib: 30}
      fuse: {scratchGib: 30}
