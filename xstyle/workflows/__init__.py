"""What the commands do from start to end: run, train, sweep and share."""
