# Runs `hilum doctor` where a training would run, with its image, identity and shared memory.
{{- $jobs := .Values.jobs }}
{{- $layers := ternary (list $jobs.placement $jobs.gpuPlacement) (list $jobs.placement) .Values.test.gpus }}
{{- $placement := dict }}
{{- $tolerations := list }}
{{- range $layers }}
{{- $placement = mergeOverwrite $placement (deepCopy .) }}
{{- $tolerations = concat $tolerations (.tolerations | default list) }}
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test-doctor
  labels: {{- merge (include "hilum.labels" . | fromYaml) $jobs.podLabels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "0"
spec:
  serviceAccountName: {{ .Release.Name }}-job
  restartPolicy: Never
  {{- include "hilum.pod" . | nindent 2 }}
  {{- set (omit $placement "queue") "tolerations" $tolerations | toYaml | nindent 2 }}
  containers:
    - name: doctor
      image: {{ include "hilum.image" (list . "train") }}
      args: [doctor, --gpus, {{ ternary "2" "0" .Values.test.gpus | quote }}]
      {{- include "hilum.container" . | nindent 6 }}
      env:
        {{- include "hilum.storeEnv" . | nindent 8 }}
        {{- include "hilum.jobEnv" . | nindent 8 }}
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits:
          cpu: 2
          memory: {{ ternary "8Gi" "2Gi" .Values.test.gpus }}
          {{- if .Values.test.gpus }}
          {{ $jobs.gpuResource }}: 2
          {{- end }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        - {name: shm, mountPath: /dev/shm}
        {{- include "hilum.caMount" . | nindent 8 }}
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: shm, emptyDir: {medium: Memory}}
    {{- include "hilum.caVolume" . | nindent 4 }}
---
# Writes phantoms to the bucket, with a job pod's own identity.
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test-bucket
  labels: {{- merge (include "hilum.labels" . | fromYaml) .Values.jobs.podLabels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
spec:
  serviceAccountName: {{ .Release.Name }}-job
  restartPolicy: Never
  {{- include "hilum.pod" . | nindent 2 }}
  {{- include "hilum.controllerPlacement" . | nindent 2 }}
  containers:
    - name: phantoms
      image: {{ include "hilum.image" (list . "preprocess") }}
      args: [phantoms, {{ printf "%s/phantoms" (trimSuffix "/" .Values.store.uri) | quote }}]
      {{- include "hilum.container" . | nindent 6 }}
      env: {{- include "hilum.storeEnv" . | nindent 8 }}
      resources:
        requests: {cpu: 100m, memory: 512Mi}
        limits: {cpu: 1, memory: 512Mi}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- include "hilum.caMount" . | nindent 8 }}
  volumes:
    - {name: scratch, emptyDir: {}}
    {{- include "hilum.caVolume" . | nindent 4 }}
---
# Runs detection on them. A new seed each time keeps a cached training from passing for a real one.
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test-run
  labels: {{- include "hilum.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "2"
spec:
  serviceAccountName: {{ .Release.Name }}-submitter
  restartPolicy: Never
  {{- include "hilum.pod" . | nindent 2 }}
  {{- include "hilum.controllerPlacement" . | nindent 2 }}
  containers:
    - {{- include "hilum.submitter" . | nindent 6 }}
      command: [sh, -c, 'exec hilum submit /runs/test.yaml --wait --set "training.seed=$$(($$(date +%s) % 1000000000))"']
  volumes:
    - {name: runs, configMap: {name: {{ .Release.Name }}-runs}}
