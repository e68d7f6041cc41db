"""What each task's model files say of themselves. Reading them needs no torch."""
