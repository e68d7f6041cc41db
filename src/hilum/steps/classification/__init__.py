"""The steps of a classification run."""
