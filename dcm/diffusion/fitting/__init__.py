"""Compares the nodes' fit of a file with the batch fit: convergence, verdict, metrics and table."""
