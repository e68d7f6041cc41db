"""Runs TrainingRuns as Kubernetes Jobs."""
