"""What every method shares: its base classes, the training set and the one training loop."""
