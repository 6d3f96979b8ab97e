"""A disturbance of each entry of P X − Q, in terms of the square system that the models see."""

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.bounded_matrix import EPSILON
from dcm.znn.equation import Equation
from dcm.znn.norms import compute_norm


def _build_disturbed_system(
    equation: Equation, index: int, disturbance: complex
) -> tuple[FloatArray, FloatArray]:
    """Return P, and the matrix D that has `disturbance` in each entry of the user's Q."""
    P, Q = equation.get_linear_system(index)
    D = np.full(Q.shape, disturbance.real)
    if equation.is_complex:
        D[len(D) // 2 :] = disturbance.imag
    return P, D


def compute_disturbance_term(equation: Equation, index: int, disturbance: complex) -> FloatArray:
    """Return D, or s P⁺ D if the equation is preconditioned."""
    P, D = _build_disturbed_system(equation, index, disturbance)
    if (scale := equation.preconditioner_scale) is None:
        return D
    return np.asarray(scale * np.linalg.lstsq(P, D, rcond=0)[0], np.float64)


def bound_disturbance_errors(equation: Equation, index: int, disturbance: complex) -> tuple[float, float]:
    """Bound the difference between two machines in that term, and in its product with the error weight.

    To first order, a change δ of P changes P⁺ D by at most δ ‖P⁺‖ (2 ‖P⁺ D‖ + ‖P⁺‖ ‖D − P P⁺ D‖).
    """
    if not disturbance or (scale := equation.preconditioner_scale) is None:
        return 0.0, 0.0
    P, D = _build_disturbed_system(equation, index, disturbance)
    P_norm, inverse_norm = compute_norm(P), 1 / float(np.linalg.matrix_norm(P, ord=-2))
    P_error = equation.bound_metric_errors(index).per_X + 16 * max(P.shape) * EPSILON * P_norm
    solution = compute_disturbance_term(equation, index, disturbance) / scale
    residual_norm = compute_norm(P @ solution - D) if len(P) > len(solution) else 0.0
    error = scale * P_error * (2 * compute_norm(solution) + inverse_norm * residual_norm)
    return error * inverse_norm, error / P_norm
