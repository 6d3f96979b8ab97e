"""The units in which an activation F sees the error of a preconditioned system: it applies F(c E) / c.

There E is s (X − X*). If P is ill-conditioned, s X* can exceed Q by the condition number, and a bound on E
that suits Q would then keep X from ever reaching X*. The factor c ≤ 1 cancels that excess.
"""

from dcm.znn.bounded_matrix import EPSILON
from dcm.znn.equation import Equation
from dcm.znn.norms import compute_norm

_MAX_UNSCALED_EXCESS = 4
_MIN_SCALE = 1e-12


def compute_activation_scale(equation: Equation, index: int) -> float:
    """Return c = min(1, 4 ‖P X*‖ / ‖s X*‖), or 1 without preconditioning."""
    if equation.preconditioner_scale is None:
        return 1.0
    image_norm, scaled_norm = _compute_solution_norms(equation, index)
    return _convert_to_scale(image_norm, scaled_norm)


def bound_activation_scale(equation: Equation, index: int) -> tuple[float, float]:
    """Return an interval that contains the c of every machine."""
    if (scale := equation.preconditioner_scale) is None:
        return 1.0, 1.0
    image_norm, scaled_norm = _compute_solution_norms(equation, index)
    errors, P_norm = equation.bound_metric_errors(index), compute_norm(equation.get_linear_system(index)[0])
    image_error = (errors.per_X + 16 * EPSILON * P_norm) * scaled_norm / scale + errors.constant
    scaled_error = equation.bound_sample_errors(index).Q
    return (
        _convert_to_scale(image_norm - image_error, scaled_norm + scaled_error),
        _convert_to_scale(image_norm + image_error, scaled_norm - scaled_error),
    )


def _compute_solution_norms(equation: Equation, index: int) -> tuple[float, float]:
    """Return ‖P X*‖ and ‖s X*‖."""
    (P, _), scaled_solution = equation.get_linear_system(index), equation.get_sample(index).Q
    return compute_norm(P @ scaled_solution) / (equation.preconditioner_scale or 1.0), compute_norm(
        scaled_solution
    )


def _convert_to_scale(image_norm: float, scaled_norm: float) -> float:
    if not (_MAX_UNSCALED_EXCESS * image_norm < scaled_norm and scaled_norm > 0):
        return 1.0
    return max(_MIN_SCALE, _MAX_UNSCALED_EXCESS * image_norm / scaled_norm)
