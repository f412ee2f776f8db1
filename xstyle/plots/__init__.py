"""Figures drawn from DataFrames of stored results."""
