{{- range $verb, $templates := dict "retrain" .Values.retraining "predict" .Values.predictions }}
{{- range $name, $template := $templates }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "hilum.cronJobName" (list $ $verb $name) }}
  labels: {{- include "hilum.labels" $ | nindent 4 }}
spec:
  # A CronJob must have a schedule, even one that is only started by hand.
  schedule: {{ $template.schedule | default "@yearly" | quote }}
  suspend: {{ empty $template.schedule }}
  {{- with $template.timeZone }}
  timeZone: {{ . | quote }}
  {{- end }}
  jobTemplate:
    spec:
      backoffLimit: 0  # a second try could start a second run
      ttlSecondsAfterFinished: 86400
      template:
        spec:
          serviceAccountName: {{ $.Release.Name }}-submitter
          restartPolicy: Never
          {{- include "hilum.pod" $ | nindent 10 }}
          {{- include "hilum.controllerPlacement" $ | nindent 10 }}
          containers:
            - {{- include "hilum.submitter" $ | nindent 14 }}
              args: [submit, /runs/{{ $verb }}-{{ $name }}.yaml]
          volumes:
            - {name: runs, configMap: {name: {{ $.Release.Name }}-runs}}
{{- end }}
{{- end }}
