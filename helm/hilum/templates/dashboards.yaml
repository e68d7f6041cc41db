{{- with .Values.monitoring.dashboardLabel }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboards
  labels:
    {{- include "hilum.labels" $ | nindent 4 }}
    {{ . }}: "1"
data: {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
