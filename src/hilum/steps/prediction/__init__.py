"""The steps that apply an existing model. Each task's package does its own part of them."""
