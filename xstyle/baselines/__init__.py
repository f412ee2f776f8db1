"""The published methods that the two papers compare with, and the parts that they share."""
