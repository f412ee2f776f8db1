"""The standard parts of a Transformer, and decoding. They know nothing of any one method."""
