{{- define "hilum.labels" -}}
app.kubernetes.io/name: hilum
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context and a target of the Dockerfile. */}}
{{- define "hilum.image" -}}
{{- $root := index . 0 }}
{{- $images := $root.Values.images }}
{{- $repository := required "Set images.repository to where you pushed the images." $images.repository }}
{{- list $images.registry $repository (index . 1) | compact | join "/" }}:{{ $images.tag | default $root.Chart.AppVersion }}
{{- end }}

{{/* What every pod shares. It passes Pod Security "restricted". */}}
{{- define "hilum.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- toYaml .Values.user | nindent 2 }}
{{- with .Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "hilum.container" -}}
imagePullPolicy: {{ .Values.images.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "hilum.controllerPlacement" -}}
nodeSelector: {{ toJson .Values.controller.nodeSelector }}
tolerations: {{ toJson .Values.controller.tolerations }}
{{- end }}

{{- define "hilum.storeEnv" -}}
{{- $store := .Values.store }}
{{- if eq (empty $store.credentialsSecret) (empty $store.workloadIdentity) }}
{{- fail "Set exactly one of store.credentialsSecret and store.workloadIdentity." }}
{{- end }}
{{- if and $store.caConfigMap (not (hasPrefix "https://" $store.endpoint)) }}
{{- fail "store.caConfigMap is set, so store.endpoint must start with https://." }}
{{- end -}}
- {name: HILUM_STORE, value: {{ required "Set store.uri to s3://BUCKET/PREFIX." $store.uri | quote }}}
- {name: HILUM_S3_ENDPOINT, value: {{ $store.endpoint | quote }}}
- {name: HILUM_S3_ADDRESSING, value: {{ $store.addressing }}}
{{- with $store.region }}
- {name: AWS_DEFAULT_REGION, value: {{ . | quote }}}
{{- end }}
{{- if $store.caConfigMap }}
- {name: HILUM_S3_CA_FILE, value: /etc/hilum/ca/ca.crt}
{{- end }}
{{- with $store.credentialsSecret }}
- {name: AWS_EC2_METADATA_DISABLED, value: "true"}
{{- range $key := list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ $key }}
  valueFrom:
    secretKeyRef: {name: {{ $store.credentialsSecret | quote }}, key: {{ $key }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "hilum.caVolume" -}}
{{- with .Values.store.caConfigMap -}}
- {name: ca, configMap: {name: {{ . | quote }}}}
{{- end }}
{{- end }}

{{- define "hilum.caMount" -}}
{{- if .Values.store.caConfigMap -}}
- {name: ca, mountPath: /etc/hilum/ca, readOnly: true}
{{- end }}
{{- end }}

{{/* A container that starts a run from a file of the runs ConfigMap. */}}
{{- define "hilum.submitter" -}}
name: submit
image: {{ include "hilum.image" (list . "controller") }}
{{ include "hilum.container" . }}
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 256Mi}
volumeMounts:
  - {name: runs, mountPath: /runs, readOnly: true}
{{- end }}

{{/* Takes the root context and a port. */}}
{{- define "hilum.scrapeAnnotations" -}}
{{- if eq (index . 0).Values.monitoring.scrape "annotations" -}}
prometheus.io/scrape: "true"
prometheus.io/port: {{ index . 1 | quote }}
{{- end }}
{{- end }}
