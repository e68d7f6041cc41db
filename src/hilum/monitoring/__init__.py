"""Prometheus metrics: what there is, and the live ones of a step."""
