"""Lung-nodule detection with a 3D R-FCN."""
