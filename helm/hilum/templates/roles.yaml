apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-controller
  labels: {{- include "hilum.labels" . | nindent 4 }}
rules:
  - {apiGroups: [hilum.dev], resources: [trainingruns], verbs: [list, watch]}
  - {apiGroups: [hilum.dev], resources: [trainingruns/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hilum], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-submitter
  labels: {{- include "hilum.labels" . | nindent 4 }}
rules:
  - {apiGroups: [hilum.dev], resources: [trainingruns], verbs: [create, get]}
---
# For you to bind to the people who run trainings.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-user
  labels: {{- include "hilum.labels" . | nindent 4 }}
rules:
  - {apiGroups: [hilum.dev], resources: [trainingruns], verbs: [get, list, watch, create, patch, update, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, pods/log, events], verbs: [get, list, watch]}
