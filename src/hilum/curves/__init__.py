"""The curves and settings of runs, for TensorBoard."""
