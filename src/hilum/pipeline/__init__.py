"""A run as a plan of cached steps, and the runner that works through it locally."""
