"""Censored (Tobit) regression, independent of any scenario kind: terms, the batch fit and the model."""
