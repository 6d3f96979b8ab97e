"""Tracking of F(X, t) = 0 with zeroing neural networks. The import registers the built-in rules."""

from dcm.znn import rules

__all__ = ["rules"]
