"""The published methods that the two papers compare with, one in each file."""
