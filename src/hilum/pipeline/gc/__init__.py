"""Reclaiming space: which runs go, what the others need, and deleting the rest in a safe order."""
