"""Planning and computing experiments, and the run folder that holds their results."""
