"""The step of the form `minimize`: a quadratic program, with J = [[H, Gᵀ], [−G, 0]].

H is the Hessian of the Lagrangian, and G the Jacobian of the constraints.
"""

from functools import cached_property
from typing import override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm, compute_row_norms
from dcm.znn.problems.bounded_system import solve_quadratic_program
from dcm.znn.problems.box import Box
from dcm.znn.problems.expressions.scaled_system import MAX_CONDITION, ScaledSystem
from dcm.znn.step_system import StepFailure

MAX_MULTIPLIER = 1e6
"""For a problem of unit scale. Opposing constraints leave their multipliers free to grow, and T with them."""


def is_positive_definite(H: FloatArray) -> bool:
    """The test is made on H scaled to a unit diagonal, so it does not depend on the variables' units."""
    if not (diagonal := H.diagonal()).min() > 0:
        return False
    roots = np.sqrt(diagonal)
    eigenvalues = np.linalg.eigvalsh(H / roots / roots[:, None])
    return bool(MAX_CONDITION * eigenvalues[0] > eigenvalues[-1])


def _choose_variable_units(H: FloatArray) -> FloatArray:
    """Return the powers of 16 that balance H's diagonal, because daqp has one tolerance for all variables."""
    diagonal = H.diagonal()[:, None]
    return np.asarray(16.0 ** -np.floor(np.log2(diagonal / diagonal.min()) / 8))


class KktSystem(ScaledSystem):
    """The multipliers' limit is not a bound of the box, at which a step could violate a constraint."""

    @override
    def compute_residuals(self, steps: FloatArray) -> FloatArray:
        residuals, count = super().compute_residuals(steps), self.variable_count
        if not self._is_convex:  # a solution could be a saddle point
            return np.full(residuals.shape, np.nan)
        if count < len(self.X):
            excess = np.maximum(self._measure_multipliers(steps) - 1, 0)
            residuals[..., count:, :] += self.bound_product(self.X) * excess
        return residuals

    @override
    def is_solution(self, step: FloatArray) -> bool:
        return super().is_solution(step) and not (self._measure_multipliers(step) > 1).any()

    @override
    def solve_without_bounds(self) -> FloatArray | None:
        """Constraints can be redundant, and a direct solve would then let their multipliers drift."""
        return super().solve_without_bounds() if len(self.X) <= self.variable_count + 1 else None

    @override
    def solve_within_bounds(self) -> FloatArray | StepFailure:
        if not self._is_convex:
            return StepFailure.INDEFINITE
        assert self.step_box is not None
        count, (lower, upper), J, r = self.variable_count, self.step_box, self.task.J, self.task.r
        H, G, multipliers = J[:count, :count], -J[count:, :count], self.X[count:]
        is_equality, b = np.isinf(lower[count:]), r[:count] + G.T @ multipliers
        units = _choose_variable_units(H)
        H, b, x = H * units * units.T, b * units, self.X[:count] / units
        row_norms = compute_row_norms(G * units.T)
        limits = -r[count:] / row_norms
        violations = limits[is_equality | (limits < 0)]
        solution = solve_quadratic_program(
            H,
            b,
            G * units.T / row_norms,
            Box(
                np.vstack([lower[:count] / units, np.where(is_equality, limits, -np.inf)]),
                np.vstack([upper[:count] / units, limits]),
            ),
            compute_norm(x) + compute_norm(b) / compute_norm(H) + compute_norm(violations),
        )
        if isinstance(solution, StepFailure):
            return solution
        step = np.vstack([units * solution[0], solution[1] / row_norms - multipliers])
        return StepFailure.MULTIPLIER_LIMIT if (self._measure_multipliers(step) > 1).any() else step

    def _measure_multipliers(self, steps: FloatArray) -> FloatArray:
        """Return the multipliers after `steps`, as fractions of their limits."""
        count = self.variable_count
        return abs(self.X[count:] + steps[..., count:, :]) / self._multiplier_limits

    @cached_property
    def _multiplier_limits(self) -> FloatArray:
        """They grow with ‖x‖ ‖H‖ / ‖G‖, except that a vanishing gradient does not lift them."""
        count = self.variable_count
        ratios = np.minimum(1 / self.units[count:], max(1.0, compute_norm(self.row_norms[:count])))
        return MAX_MULTIPLIER * max(1.0, compute_norm(self.X[:count])) * ratios

    @cached_property
    def _is_convex(self) -> bool:
        count = self.variable_count
        return self.min_rounding_bound < np.inf and is_positive_definite(self.task.J[:count, :count])
