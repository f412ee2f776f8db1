"""Neural building blocks that know nothing of corpora or methods."""
