"""Scans: their geometry, readers, lung masks and prepared form."""
