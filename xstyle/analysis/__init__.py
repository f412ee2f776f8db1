"""How platforms differ, and whether history predicts style."""
