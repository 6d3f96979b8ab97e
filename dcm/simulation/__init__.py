"""Runs a consortium in one process, on the simulated network."""
