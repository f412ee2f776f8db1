"""What the notebooks show, and the exercises and widgets in them."""
