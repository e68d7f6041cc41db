"""Writing results as DICOM objects that join the study of their scan."""
