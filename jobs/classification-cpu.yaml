# Classifies chest CT slices with frozen VGG, ResNet and DenseNet, on two CPU cores. Sized for about 2,000 slices.
#
#   hilum run jobs/classification-cpu.yaml --source SLICES
#
# SLICES holds folders named CLASS/PATIENT/; docs/classification.md has other layouts.
# For images that are not CT, remove `window` and `bodyMask`.
# Pretrained weights are downloaded from Hugging Face.
apiVersion: hilum.dev/v1alpha1
kind: TrainingRun
metadata:
  name: classification-cpu
spec:
  data:
    source: pneumonia
  classification:
    preprocessing:
      sizePixels: 128
      window: [-1350, 150]  # in HU, for volumes; 8-bit pictures stay as they are
      bodyMask: true  # the air and the table around the body can give the class away
    models:
      - {name: resnet, backbone: resnet18.a1_in1k, fineTune: false}
      - {name: densenet, backbone: densenet121.ra_in1k, fineTune: false}
      - {name: vgg, backbone: vgg16.tv_in1k, fineTune: false}
  resources:
    device: cpu
    processes: 2
    loaderWorkers: 0
    preprocessShards: 2
