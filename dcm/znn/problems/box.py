"""Bounds on the entries of X."""

from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray

_ZERO = np.zeros(())
"""A ufunc converts a Python float on each call."""


class Box(NamedTuple):
    """lower ≤ X ≤ upper. Both have the shape of X, and may have infinite entries."""

    lower: FloatArray
    upper: FloatArray

    def clip(self, X: FloatArray) -> FloatArray:
        # `maximum` may return either sign of a zero, depending on the processor. Adding 0.0 removes the sign.
        return np.minimum(np.maximum(X, self.lower), self.upper) + _ZERO

    def project_residual(self, F: FloatArray, X: FloatArray) -> FloatArray:
        """Return clip(F, X − upper, X − lower), which is 0 exactly if X satisfies the KKT conditions."""
        return np.minimum(np.maximum(F, X - self.upper), X - self.lower)
