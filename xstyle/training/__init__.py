"""The one training loop, its guide classifier and its checkpoints."""
