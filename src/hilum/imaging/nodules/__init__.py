"""Outlining and measuring the nodule under a detector's mark."""
