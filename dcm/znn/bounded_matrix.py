"""Running error analysis: a matrix operand that tracks bounds on its norm and on its rounding error."""

from dataclasses import dataclass

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class BoundedMatrix:
    """Both bounds are on Frobenius norms. An ndarray operand is exact."""

    norm: float
    error: float

    __array_ufunc__ = None  # so that numpy defers to the reflected operators

    def __add__(self, other: BoundedMatrix | FloatArray) -> BoundedMatrix:
        if not isinstance(other, BoundedMatrix):
            other = BoundedMatrix(compute_norm(other), 0.0)
        norm = self.norm + other.norm
        return BoundedMatrix(norm, self.error + other.error + EPSILON * norm)

    __radd__ = __sub__ = __rsub__ = __add__

    def __neg__(self) -> BoundedMatrix:
        return self

    def __rmul__(self, factor: float) -> BoundedMatrix:
        if factor == 0:  # also for an infinite error
            return BoundedMatrix(0.0, 0.0)
        return BoundedMatrix(abs(factor) * self.norm, abs(factor) * (self.error + EPSILON * self.norm))

    def __matmul__(self, other: FloatArray) -> BoundedMatrix:
        product_error = len(other) * EPSILON * self.norm
        return compute_norm(other) * BoundedMatrix(self.norm, self.error + product_error)

    def clip(self, lower: float, upper: float) -> BoundedMatrix:
        """Clipping to an interval that contains zero increases neither bound."""
        return self
