{{- range list "controller" "job" "submitter" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Release.Name }}-{{ . }}
  labels: {{- include "hilum.labels" $ | nindent 4 }}
  {{- if ne . "submitter" }}
  annotations: {{ toJson $.Values.store.workloadIdentity }}
  {{- end }}
automountServiceAccountToken: {{ ne . "job" }}
{{- end }}
