"""Adapt-then-combine estimation over a graph. Importing this registers the built-in rules, without numba."""

from dcm.diffusion.rules import (
    attacks,
    baselines,
    cr_dflaf,
    drift_guard,
    lms,
    robust_pool,
    tobit,
    wsvdd,
)

__all__ = ["attacks", "baselines", "cr_dflaf", "drift_guard", "lms", "robust_pool", "tobit", "wsvdd"]
