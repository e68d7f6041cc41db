"""Hilum trains and evaluates medical-imaging models."""

__version__ = "0.1.0"
