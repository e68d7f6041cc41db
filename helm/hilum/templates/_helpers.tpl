{{- define "hilum.labels" -}}
app.kubernetes.io/name: hilum
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A string or a whole number as text. Helm would print a large number as 2.0270101e+07. */}}
{{- define "hilum.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* Takes the root context, a suffix and the longest name allowed. A long release name is cut. */}}
{{- define "hilum.name" -}}
{{- $release := (index . 0).Release.Name }}
{{- $room := sub (index . 2) (add1 (len (index . 1))) | int }}
{{- if gt (len $release) $room }}
{{- $release = print (trunc (sub $room 6 | int) $release) (sha256sum $release | trunc 6) }}
{{- end }}
{{- $release }}-{{ index . 1 }}
{{- end }}

{{/* Takes the root context, "retrain" or "predict", and the entry's name. */}}
{{- define "hilum.cronJobName" -}}
{{ include "hilum.name" (list (index . 0) (print (index . 1) "-" (index . 2)) 52) }}
{{- end }}

{{- define "hilum.jobEnv" -}}
{{- range $name, $value := .Values.jobs.env }}
- {name: {{ $name | quote }}, value: {{ include "hilum.text" $value | quote }}}
{{- end }}
{{- end }}

{{/* Takes the root context and a target of the Dockerfile. */}}
{{- define "hilum.image" -}}
{{- $root := index . 0 }}
{{- $images := $root.Values.images }}
{{- $repository := required "Set images.repository to where you pushed the images." $images.repository }}
{{- list $images.registry $repository (index . 1) | compact | join "/" }}:{{ include "hilum.text" (default "" $images.tag) | default $root.Chart.AppVersion }}
{{- end }}

{{/* What every pod shares. It passes Pod Security "restricted". */}}
{{- define "hilum.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.user }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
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
{{- if and $store.credentialsSecret $store.workloadIdentity }}
{{- fail "Set at most one of store.credentialsSecret and store.workloadIdentity." }}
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
  limits: {cpu: 1, memory: 256Mi}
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
