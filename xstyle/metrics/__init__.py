"""Judges and measures. Nothing here trains or steers a system."""
