"""The built-in rules. Each module also defines the context and result types of its rule type."""

from dcm.znn.rules import activations, attacks, models, screening, weighting

__all__ = ["activations", "attacks", "models", "screening", "weighting"]
