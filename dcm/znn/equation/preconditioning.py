"""The square system that the models see in place of P X = Q.

A model's truncation error in P X − Q reaches X multiplied by P⁻¹, so its accuracy and stability depend on the
condition number. Multiplying the equation by s P⁺ removes that dependence: the system becomes s X = s P⁺ Q.
"""

import math
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.time_series import ValueAndDerivative

# Every machine must make the same choice, so neither threshold is a value that an equation is likely to have.
MAX_UNPRECONDITIONED_CONDITION = 10 * math.pi
_EXPONENT_OFFSET = 0.01


class SquareSystem(NamedTuple):
    P: ValueAndDerivative
    Q: ValueAndDerivative
    error_P: FloatArray
    error_Q: FloatArray
    """The reported error of X is ‖error_P X − error_Q‖."""


def choose_preconditioner_scale(probed_P: FloatArray) -> float | None:
    """Return s, or None if P is square and well-conditioned at every probe and is used as it is.

    The first probe is the first sample. s is the root mean square of its singular values, rounded to a power
    of two. It keeps E in the units of Q, which `noise` and the parameters of activations refer to.
    """
    is_square = probed_P.shape[1] == probed_P.shape[2]
    magnitudes = np.abs(probed_P).max(axis=(1, 2))
    is_in_range = (magnitudes > 1e-100) & (magnitudes < 1e100)
    if not is_in_range[0]:  # the sample has a fault, so no round can start
        return None if is_square else 1.0
    singular_values = np.linalg.svd(probed_P[is_in_range] if is_square else probed_P[:1], compute_uv=False)
    if is_square and (singular_values[:, 0] / MAX_UNPRECONDITIONED_CONDITION <= singular_values[:, -1]).all():
        return None
    root_mean_square = math.sqrt(np.square(singular_values[0]).mean())
    return math.ldexp(1.0, round(math.log2(root_mean_square) + _EXPONENT_OFFSET))


def precondition_system(
    P: FloatArray, Q: FloatArray, solution: ValueAndDerivative, scale: float
) -> SquareSystem:
    """`solution` is P⁺ Q, and `scale` is s."""
    sample_count, row_count, column_count = P.shape
    scaled_identity = np.tile(scale * np.eye(column_count), (sample_count, 1, 1))
    return SquareSystem(
        ValueAndDerivative(scaled_identity, np.zeros_like(scaled_identity)),
        ValueAndDerivative(scale * solution.value, scale * solution.derivative),
        P,
        P @ solution.value if row_count > column_count else Q,
    )
