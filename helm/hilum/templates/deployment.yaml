apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- include "hilum.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        {{- include "hilum.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
      annotations:
        checksum/site: {{ include "hilum.site" . | sha256sum }}
        {{- include "hilum.scrapeAnnotations" (list . 8080) | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-controller
      {{- include "hilum.pod" . | nindent 6 }}
      {{- include "hilum.controllerPlacement" . | nindent 6 }}
      containers:
        - name: controller
          image: {{ include "hilum.image" (list . "controller") }}
          args: [controller, --site=/etc/hilum/site/site.json]
          {{- include "hilum.container" . | nindent 10 }}
          env: {{- include "hilum.storeEnv" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: site, mountPath: /etc/hilum/site, readOnly: true}
            {{- include "hilum.caMount" . | nindent 12 }}
      volumes:
        - {name: site, configMap: {name: {{ .Release.Name }}-site}}
        {{- include "hilum.caVolume" . | nindent 8 }}
