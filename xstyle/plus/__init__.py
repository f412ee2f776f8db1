"""Our own two systems, `persona+` and `mssrnet+`: the papers' ideas on pretrained models."""
