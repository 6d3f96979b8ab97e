"""The bounded linear system of a step θ from the point Y, and the KKT certificate of its solution.

θ solves it if clip(A θ − b, Y + θ − upper, Y + θ − lower) = 0. Without bounds, that is A θ = b.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm, compute_row_norms
from dcm.znn.problems.box import Box
from dcm.znn.step_system import ROUNDING_TOLERANCE, ModelErrors, StepFailure, StepSystem

_PRIMAL_TOLERANCE = 1e-14
"""With daqp's default, a solution can violate a bound by more than `verify` accepts."""
_EQUALITY_SENSE = np.intc(5)
_INFEASIBLE_STATUSES = (-1, -6)


class StepTask(NamedTuple):
    """A model's request for a step θ from Y with J θ = r."""

    sample_index: int
    iteration: int
    """It counts from 0. Y is X in iteration 0."""
    X: FloatArray
    Y: FloatArray
    J: FloatArray
    r: FloatArray
    box: Box | None
    """The bounds on Y + θ."""
    compute_magnitudes: Callable[[], FloatArray]
    """Returns M for each row of F."""
    build_shifted_systems: Callable[[], Sequence[BoundedSystem]] = tuple
    """Returns the model's systems for F shifted by its rounding error, which a plug-in can amplify."""


def solve_quadratic_program(
    H: FloatArray, b: FloatArray, G: FloatArray, box: Box, scale: float
) -> tuple[FloatArray, FloatArray] | StepFailure:
    """Minimize ½ xᵀH x − bᵀx for (x, G x) within `box`. Return x and the multipliers of the rows of G.

    daqp's tolerances are absolute, so it gets H divided by its norm, and x in units of `scale`.
    """
    import daqp

    size, H_norm, scale = len(H), compute_norm(H), scale or 1.0
    lower, upper = box.lower.ravel(), box.upper.ravel()
    senses = (lower == upper) * _EQUALITY_SENSE
    x, _, status, info = daqp.solve(
        H / H_norm,
        b.ravel() / (-H_norm * scale),
        np.ascontiguousarray(G),
        upper / scale,
        lower / scale,
        senses,
        primal_tol=_PRIMAL_TOLERANCE,
    )
    if status < 1:
        return StepFailure.INFEASIBLE if status in _INFEASIBLE_STATUSES else StepFailure.UNSOLVED
    duals, x = info["lam"], scale * x
    for index, dual in enumerate(duals[:size].tolist()):
        if dual:
            x[index] = upper[index] if dual > 0 else lower[index]
    return x[:, None], H_norm * scale * duals[size:, None]


class BoundedSystem(StepSystem):
    """If the task has bounds, A must be symmetric and positive definite."""

    def __init__(self, A: FloatArray, b: FloatArray, task: StepTask) -> None:
        super().__init__(A, b, task.Y, 0.0, 0.0)
        self.task = task
        self._A_norm = compute_norm(A)
        self.step_box = task.box and Box(task.box.lower - task.Y, task.box.upper - task.Y)

    @override
    def compute_residuals(self, steps: FloatArray) -> FloatArray:
        residuals = (self.A.dot(steps) if steps.ndim == 2 else self.A @ steps) - self.b  # dot is faster
        return self.step_box.project_residual(residuals, steps) if self.step_box else residuals

    @cached_property
    @override
    def min_rounding_bound(self) -> float:
        return ROUNDING_TOLERANCE * (self.bound_product(self.X) + compute_norm(self.b))

    @override
    def solve(self, error: FloatArray | None = None) -> FloatArray:
        if error is not None:
            return self.perturb(error).solve()
        if isinstance(solution := self._solution, StepFailure):
            raise np.linalg.LinAlgError(solution.value)
        return solution.copy()

    def perturb(self, error: FloatArray) -> BoundedSystem:
        """Return the system with b + `error`."""
        return BoundedSystem(self.A, self.b + error, self.task)

    @override
    def find_failure(self) -> StepFailure | None:
        return self._solution if isinstance(self._solution, StepFailure) else None

    @override
    def compute_shortfall(self, step: FloatArray) -> FloatArray:
        return self.task.J @ step - self.task.r

    @override
    def bound_shortfall_rounding(self, step: FloatArray) -> float:
        task = self.task
        scale = compute_norm(task.J) * (compute_norm(task.Y) + compute_norm(step)) + compute_norm(task.r)
        changes = self._measure_changes(lambda system: system.compute_shortfall(step))
        return ROUNDING_TOLERANCE * (scale + compute_norm(task.compute_magnitudes())) + compute_norm(changes)

    @override
    def bound_rounding(self, step: FloatArray) -> ModelErrors:
        errors = ROUNDING_TOLERANCE * self.convert_magnitudes(self.task.compute_magnitudes())
        changes = self._measure_changes(lambda system: system.A @ step - system.b)
        model_error = self.combine_errors(errors, step) + self.combine_errors(changes, step)
        return ModelErrors(self.bound_solve_error(step) + model_error)

    def bound_solve_error(self, step: FloatArray) -> float:
        """Return T without the errors of the model."""
        return self.min_rounding_bound + ROUNDING_TOLERANCE * self.bound_product(step)

    def bound_product(self, vector: FloatArray) -> float:
        """Bound the norm of |A| |vector|."""
        return self._A_norm * compute_norm(vector)

    def convert_magnitudes(self, magnitudes: FloatArray) -> FloatArray:
        """Convert the M of the rows of F to the units of b."""
        return magnitudes

    def combine_errors(self, errors: FloatArray, step: FloatArray) -> float:
        """Return the effect of errors in the rows on the residual norm of the honest step."""
        return compute_norm(errors)

    @cached_property
    @override
    def rounding_bounds(self) -> ModelErrors:
        """If there is no honest step, T is infinite: no step is marked, and none is accepted beyond doubt."""
        return ModelErrors(math.inf) if self.find_failure() else self.bound_rounding(self.solve())

    def solve_without_bounds(self) -> FloatArray | None:
        try:
            return np.linalg.solve(self.A, self.b)
        except np.linalg.LinAlgError:
            return None

    def solve_within_bounds(self) -> FloatArray | StepFailure:
        """Return an approximate solution in which each entry at an active bound equals that bound."""
        assert self.step_box is not None
        solution = solve_quadratic_program(self.A, self.b, np.empty((0, len(self.b))), self.step_box, 1.0)
        return solution if isinstance(solution, StepFailure) else solution[0]

    @cached_property
    def _solution(self) -> FloatArray | StepFailure:
        """A step that passes the check of `verify`, or the reason why there is none."""
        if not self.min_rounding_bound < math.inf:
            return StepFailure.UNDEFINED
        if (step := self.solve_without_bounds()) is not None and self.is_solution(step):
            return step
        if self.step_box is None:
            return StepFailure.UNSOLVED
        estimate = self.solve_within_bounds()
        if isinstance(estimate, StepFailure) or self.is_solution(estimate):
            return estimate
        step = self._refine_solution(estimate, self.step_box)
        return step if self.is_solution(step) else StepFailure.UNSOLVED

    def is_solution(self, step: FloatArray) -> bool:
        residual_norm = compute_norm(self.compute_residuals(step))
        return (
            residual_norm <= self.min_rounding_bound
            or residual_norm <= self.bound_solve_error(step) < math.inf
        )

    def _measure_changes(self, compute_value: Callable[[BoundedSystem], FloatArray]) -> FloatArray:
        """Return the largest change of each entry over the shifted systems. NaN is ignored."""
        value = compute_value(self)
        changes = [abs(compute_value(system) - value) for system in self.task.build_shifted_systems()]
        return np.asarray(np.fmax.reduce([np.zeros_like(value), *changes]))

    def _refine_solution(self, estimate: FloatArray, box: Box) -> FloatArray:
        """Correct the entries that are not at a bound. Redundant constraints make their system singular."""
        is_free = ((box.lower < estimate) & (estimate < box.upper)).ravel()
        step = box.clip(estimate)
        residual = (self.A @ step - self.b)[is_free]
        A = self.A[np.ix_(is_free, is_free)]
        units = compute_row_norms(A.T)  # lstsq would discard a column that is small only in its units
        step[is_free] -= np.linalg.lstsq(A / units.T, residual)[0] / units
        return step
