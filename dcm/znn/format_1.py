"""The stopping rule, `alie` and the tolerances of format 1, whose audits ignore the samples' rounding."""

from typing import override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation
from dcm.znn.norms import compute_norm, compute_norms
from dcm.znn.step_system import ROUNDING_TOLERANCE, StepSystem

_MAX_SOLUTION_ENTRY = 1e60


class Format1StepSystem(StepSystem):
    covers_model_error = False

    @override
    def compute_rounding_bounds(self, steps: FloatArray) -> FloatArray:
        return ROUNDING_TOLERANCE * compute_norm(self.A) * compute_norms(steps) + self.min_rounding_bound


def compute_error_tolerance(equation: Equation, index: int, X_norm: float, max_entry: float) -> float:
    """Return the tolerance on both errors of an X at sample `index`. It applies to all later rounds too."""
    P, Q = equation.get_linear_system(index)
    P_norm = compute_norm(P)
    condition = P_norm / np.linalg.matrix_norm(P, ord=-2) if P.shape[0] > P.shape[1] else 1.0
    return ROUNDING_TOLERANCE * max(P_norm * X_norm + float(condition) * compute_norm(Q), max_entry)


def compute_alie_step(system: StepSystem, size: float) -> FloatArray:
    """Return the exact step minus `size` standard deviations of the noise, which a reproduction needs."""
    deviation: FloatArray = system.noise * np.linalg.norm(np.linalg.inv(system.A), axis=1, keepdims=True)
    return system.solve() - size * deviation


def find_divergence(round_number: int, X: FloatArray) -> str | None:
    """Format 1 stops only at an absolute limit on X, and makes none of the checks of a finished run."""
    if abs(X).max() <= _MAX_SOLUTION_ENTRY:
        return None
    return f"the solution diverged in round {round_number - 1}: lower the gains, or use a stricter screen"
