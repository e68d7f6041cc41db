"""What a source holds: scans, their labels and the split between patients."""
