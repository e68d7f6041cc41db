"""The steps that apply an existing model. Each leaves the task's own part to that task's package."""
