"""The TrainingRun: what a user asks for."""
