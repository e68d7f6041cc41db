"""The steps that a run of any task gains if its model may take a stable name."""
