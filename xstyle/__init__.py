"""Text style transfer in an author's own voice."""
