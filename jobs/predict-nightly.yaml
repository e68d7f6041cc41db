# Reads the chest CTs of the last days from a PACS, and sends the findings back. See docs/pacs.md.
#
#   export HILUM_DICOMWEB_PACS_URL=https://pacs.example.org/dicom-web
#   hilum run jobs/predict-nightly.yaml --set prediction.model=MODEL
#
# Without a GPU, add --set resources.device=cpu.
apiVersion: hilum.dev/v1alpha1
kind: TrainingRun
metadata:
  name: predict-nightly
spec:
  data:
    source: dicomweb://pacs
    query:
      match: {Modality: CT, BodyPartExamined: CHEST}
      lastDays: 3  # so that a later night makes up for one that fails
    series: {thinnestAxial: true}  # one series of each study
    allowRefused: true  # one unreadable scan holds up no other
  prediction:
    model: lungs
    send: dicomweb://pacs
