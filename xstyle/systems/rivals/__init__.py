"""The rivals in the MSSRNet paper's Table 1 that have networks of their own."""
