"""The one distributed training loop, for every task."""
