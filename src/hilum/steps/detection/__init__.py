"""The steps of a detection run. Only `train` and `detect` need torch."""
