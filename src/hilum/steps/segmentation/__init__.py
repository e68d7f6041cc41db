"""The steps of a segmentation run. Only `train` and `segment` need torch."""
