"""Experiments, the run folder, the notebook chain and the report."""
