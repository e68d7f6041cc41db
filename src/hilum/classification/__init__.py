"""Slice classifiers, their heat maps, and the fusion of their layers."""
