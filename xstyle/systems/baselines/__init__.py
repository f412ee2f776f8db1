"""The four recurrent baselines of the persona paper's Table 4."""
