"""The marks that reach a threshold, as a radiologist gets them: measured, pictured and filed."""
