{{/* hilum.controller.dicom_access.DicomAccess */}}
{{- define "hilum.dicom" -}}
{{- $dicom := .Values.dicom | default dict }}
{{- $destination := $dicom.destination | default "" | trimSuffix "/" }}
{{- if hasPrefix (printf "%s/" (trimSuffix "/" .Values.store.uri)) (printf "%s/" $destination) | and $destination }}
{{- fail "DICOM files hold patients' names, so dicom.destination must be outside store.uri." }}
{{- end -}}
destination: {{ quote $destination }}
{{- with $dicom.servers }}
servers:
  {{- range $name, $server := . }}
  {{- $prefix := printf "HILUM_DICOMWEB_%s" (upper $name | replace "-" "_") }}
  {{- if and $server.tokenSecret $server.basicAuthSecret }}
  {{- fail (printf "Set only one of tokenSecret and basicAuthSecret for the server %s." $name) }}
  {{- end }}
  {{- if and $server.caConfigMap (not (hasPrefix "https://" $server.url)) }}
  {{- fail (printf "The server %s has a caConfigMap, so its url must start with https://." $name) }}
  {{- end }}
  {{ quote $name }}:
    env:
      - {name: {{ $prefix }}_URL, value: {{ quote $server.url }}}
      {{- range $key, $variable := dict "patienceS" "PATIENCE_S" "settleS" "SETTLE_S" }}
      {{- if hasKey $server $key }}
      - {name: {{ $prefix }}_{{ $variable }}, value: {{ get $server $key | quote }}}
      {{- end }}
      {{- end }}
      {{- with $server.basicAuthSecret }}
      - {name: {{ $prefix }}_USER, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}}
      - {name: {{ $prefix }}_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}}
      {{- end }}
      {{- if $server.tokenSecret }}
      - {name: {{ $prefix }}_TOKEN_FILE, value: /etc/hilum/dicomweb/token}
      {{- end }}
      {{- if $server.caConfigMap }}
      - {name: {{ $prefix }}_CA_FILE, value: /etc/hilum/dicomweb/ca.crt}
      {{- end }}
    {{- if or $server.tokenSecret $server.caConfigMap }}
    # As a file, the token follows its Secret while the pod runs.
    volumeMounts:
      - {name: dicomweb, mountPath: /etc/hilum/dicomweb, readOnly: true}
    volumes:
      - name: dicomweb
        projected:
          sources:
            {{- with $server.tokenSecret }}
            - secret: {name: {{ quote . }}, items: [{key: token, path: token}]}
            {{- end }}
            {{- with $server.caConfigMap }}
            - configMap: {name: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
            {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
