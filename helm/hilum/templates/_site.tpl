{{/* What the controller puts into every Job: hilum.controller.site.SiteConfig. */}}
{{- define "hilum.site" -}}
{{- $jobs := .Values.jobs -}}
{{- if and $jobs.steps (not (hasKey $jobs.steps "deliver")) }}
{{- fail "jobs.steps lacks some kinds of step, whose pods would get no resources. Upgrade with --reset-then-reuse-values, as --reuse-values keeps the old chart's defaults." }}
{{- end -}}
images:
  {{- range list "preprocess" "train" "ensemble" "evaluate" }}
  {{ . }}: {{ include "hilum.image" (list $ .) }}
  {{- end }}
{{ pick $jobs "gpuResource" "steps" "placement" "gpuPlacement" | toYaml }}
dataFolders: [{{ range .Values.dataVolumes }}/data/{{ .name }}, {{ end }}]
dicom: {{- include "hilum.dicom" . | nindent 2 }}
podMetadata:
  labels: {{ toJson $jobs.podLabels }}
  annotations: {{ include "hilum.scrapeAnnotations" (list . 8080) | fromYaml | merge (dict) $jobs.podAnnotations | toJson }}
pod:
  serviceAccountName: {{ .Release.Name }}-job
  terminationGracePeriodSeconds: {{ $jobs.terminationGraceS }}
  {{- include "hilum.pod" . | nindent 2 }}
  {{- if or .Values.store.caConfigMap .Values.dataVolumes }}
  volumes:
    {{- include "hilum.caVolume" . | nindent 4 }}
    {{- range .Values.dataVolumes }}
    - name: data-{{ .name }}
      persistentVolumeClaim: {claimName: {{ .claim | quote }}, readOnly: true}
    {{- end }}
  {{- end }}
container:
  {{- include "hilum.container" . | nindent 2 }}
  ports:
    - {name: metrics, containerPort: 8080}
  env:
    {{- include "hilum.storeEnv" . | nindent 4 }}
    - {name: HILUM_METRICS_PORT, value: "8080"}
    - {name: TORCH_ELASTIC_SHUTDOWN_TIMEOUT, value: {{ $jobs.terminationGraceS | quote }}}
    {{- include "hilum.jobEnv" . | nindent 4 }}
  {{- if or .Values.store.caConfigMap .Values.dataVolumes }}
  volumeMounts:
    {{- include "hilum.caMount" . | nindent 4 }}
    {{- range .Values.dataVolumes }}
    - {name: data-{{ .name }}, mountPath: /data/{{ .name }}, readOnly: true}
    {{- end }}
  {{- end }}
{{- end }}
