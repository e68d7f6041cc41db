apiVersion: v2
name: hilum
description: Trains and evaluates medical-imaging models as Kubernetes Jobs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
