apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-site
  labels: {{- include "hilum.labels" . | nindent 4 }}
data:
  site.json: {{ include "hilum.site" . | fromYaml | toJson | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-runs
  labels: {{- include "hilum.labels" . | nindent 4 }}
data:
  {{- range $verb, $templates := dict "retrain" .Values.retraining "predict" .Values.predictions }}
  {{- range $name, $template := $templates }}
  {{ $verb }}-{{ $name }}.yaml: |
    apiVersion: hilum.dev/v1alpha1
    kind: TrainingRun
    metadata:
      name: {{ $name | quote }}
      labels: {hilum.dev/template: {{ $name | quote }}}
    spec: {{- toYaml $template.spec | nindent 6 }}
  {{- end }}
  {{- end }}
  test.yaml: |
    apiVersion: hilum.dev/v1alpha1
    kind: TrainingRun
    metadata:
      name: helm-test
    spec:
      data:
        source: {{ printf "%s/phantoms" (trimSuffix "/" .Values.store.uri) | quote }}
        subsets: [0, 1, 2]
        caveat: This score is synthetic, from a few steps on phantoms. It only shows that the cluster works.
      split: {testSubsets: [0]}
      detection:
        preprocessing: {spacingMm: [2, 2, 2]}
        sampling: {patchVoxels: [16, 16, 16]}
        models:
          - {backbone: {layers: [1, 1], channels: 8, growth: 8}, headChannels: 16}
      training: {epochs: 1, stepsPerEpoch: 50, warmupSteps: 10}
      resources:
        device: {{ ternary "gpu" "cpu" .Values.test.gpus }}
        loaderWorkers: 0
        preprocessShards: 2
        steps:
          preprocess: {memoryGib: 1, scratchGib: 1}
          train: {cpus: 2, reservedCpus: 0.5, memoryGib: {{ ternary 8 2 .Values.test.gpus }}, scratchGib: 1}
          detect: {reservedCpus: 0.5, memoryGib: {{ ternary 4 1 .Values.test.gpus }}, scratchGib: 1}
