"""Judging a run against a reference."""
