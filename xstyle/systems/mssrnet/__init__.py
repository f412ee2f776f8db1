"""MSSRNet (Yang, Zhao and Liu, KDD 2023): a style vector for each token."""
