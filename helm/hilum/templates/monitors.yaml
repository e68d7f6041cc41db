{{- if eq .Values.monitoring.scrape "operator" }}
{{- $labels := merge (dict) .Values.monitoring.labels (include "hilum.labels" . | fromYaml) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hilum.name" (list . "controller" 63) }}
  labels:
    {{- include "hilum.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/instance: {{ .Release.Name }}
    app.kubernetes.io/component: controller
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
      app.kubernetes.io/component: controller
  endpoints:
    - {port: metrics, interval: {{ .Values.monitoring.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-jobs
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/managed-by: hilum}
  podMetricsEndpoints:
    - {port: metrics, interval: {{ .Values.monitoring.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "alerts.yaml" | replace "namespace=\"hilum\"" (printf "namespace=%q" .Release.Namespace) | nindent 2 }}
{{- end }}
