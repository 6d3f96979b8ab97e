"""Running error bounds for one operation: how far its results on two machines can be apart.

A reproducible operation on identical operands has no error, so `t - 1` has none. Any other adds its rounding
to the effect of its operands' errors. That effect is measured at the ends of their intervals, which unlike
a derivative also covers the discontinuities of `sign` and `atan2`, and of the derivatives of `abs` and `max`.
"""

from collections.abc import Callable, Collection, Sequence
from functools import reduce

import numpy as np

from dcm.numerics.array_types import FloatArray

OPERATION_ERROR = 8 * np.finfo(np.float64).eps
"""The relative difference between two implementations that are each within 4 ulp of the exact result."""


def bound_result_error(
    function: Callable[..., FloatArray],
    is_reproducible: bool,
    result: FloatArray,
    arguments: Sequence[FloatArray],
    errors: Sequence[FloatArray],
) -> FloatArray:
    """Bound the error of `result` = `function(*arguments)`, given the `errors` of the arguments."""

    def measure_change(indices: Collection[int]) -> FloatArray:
        change = np.zeros_like(result)
        for sign in 1, -1:
            shifted = [
                argument + sign * errors[index] if index in indices else argument
                for index, argument in enumerate(arguments)
            ]
            change = np.fmax(change, np.abs(function(*shifted) - result))  # fmax ignores a domain error
        return change

    inexact_indices = [index for index, error in enumerate(errors) if error.any()]
    bound = sum((measure_change([index]) for index in inexact_indices), np.zeros_like(result))
    if len(inexact_indices) > 1:  # a product of two zeros changes only if both factors do
        bound = np.maximum(bound, measure_change(inexact_indices))
    is_inexact = reduce(np.logical_or, errors, np.full(result.shape, not is_reproducible))
    return np.where(is_inexact, bound + OPERATION_ERROR * np.abs(result), 0.0)
