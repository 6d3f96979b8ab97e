"""Newton's method on one sample of a nonlinear problem, as a reference for the X of a run."""

import math
from functools import partial

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm
from dcm.znn.problems.bounded_system import StepTask
from dcm.znn.problems.nonlinear_problem import NonlinearProblem
from dcm.znn.step_system import StepFailure

# The thresholds are irrational, so that rounding cannot decide a run with round-number inputs.
_CONVERGED_STEP = math.pi * 1e-7
_NEGLIGIBLE_CHANGE = math.pi * 1e-11
"""Relative to the terms of a row of F."""
_LEAKED_SHARE = 1e-3
_MAX_NOISE = math.pi * 1e-4
_MAX_STEP_GROWTH = 3 * math.pi
_MIN_CONTRACTION = 0.9
"""Step k may not exceed this to the power k, times the first step and _MAX_STEP_GROWTH."""
_KINK_OFFSET = math.pi * 1e-9


def solve_sample(
    problem: NonlinearProblem, index: int, X: FloatArray, variable_count: int
) -> FloatArray | StepFailure:
    """Return the limit of Newton's method from X, if its steps shrink. Only the variables are measured.

    Each variable must converge in its own units, because a large one hides the others in a norm.
    """
    Y, box, first_size, iteration = X, problem.get_step_box(X), 0.0, 0
    largest_steps, previous_size = np.zeros(variable_count), math.inf
    while True:
        F, J, _ = problem.linearize(index, Y)
        compute_magnitudes = partial(problem.compute_row_magnitudes, index, Y)
        system = problem.build_system(StepTask(index, iteration, X, Y, J, -F, box, compute_magnitudes))
        if failure := system.find_failure():
            return StepFailure.UNSOLVED if iteration else failure
        step, residual = system.solve(), problem.project_residual(F, Y)
        size, next_Y = compute_norm(step[:variable_count]), box.clip(Y + step) if box else Y + step
        first_size, steps = first_size or size, abs(step[:variable_count, 0])
        # The solve leaks rounding errors from the other variables into one that is 0.
        products = abs(J) @ (abs(Y) + _LEAKED_SHARE * min(1.0, compute_norm(Y)))
        if size <= _CONVERGED_STEP * (compute_norm(Y[:variable_count]) + first_size):
            changes = J[:, :variable_count] * np.where(steps > _CONVERGED_STEP * largest_steps, steps, 0.0)
            # The magnitudes cost several Newton steps, and matter only once the steps stop shrinking.
            terms = products + (compute_magnitudes() if size > _MIN_CONTRACTION * previous_size else 0)
            if _is_negligible(changes, terms) or _is_negligible(residual, terms):
                return next_Y
        if not size < _MAX_STEP_GROWTH * first_size * _MIN_CONTRACTION**iteration:
            # Next to a solution at 0, or with an ill-conditioned J, the steps end in rounding noise.
            max_noise = _MAX_NOISE * max(1.0, compute_norm(Y[:variable_count]))
            is_noise = size <= max_noise and _is_negligible(residual, products + compute_magnitudes())
            return Y if is_noise else StepFailure.UNSOLVED
        Y, iteration, previous_size = next_Y, iteration + 1, size
        largest_steps = np.maximum(largest_steps, steps)


def is_one_sided_solution(problem: NonlinearProblem, index: int, X: FloatArray, variable_count: int) -> bool:
    """Return whether Newton's method leads from a point next to the solution X to another solution.

    X is then on a kink, such as 0 in x² + min(0, x), and only the derivatives of one side vanish there.
    """
    box, scale = problem.get_step_box(X), 1 + compute_norm(X[:variable_count])
    offset = _KINK_OFFSET * scale * (1 + np.random.default_rng(0).random(X.shape))
    for start in X + offset, X - offset:
        solution = solve_sample(problem, index, box.clip(start) if box else start, variable_count)
        if isinstance(solution, StepFailure):
            continue
        if compute_norm((solution - X)[:variable_count]) > _MAX_NOISE * scale:
            return True
    return False


def _is_negligible(matrix: FloatArray, terms: FloatArray) -> bool:
    """`terms` is a column with the size of the terms in each row of F."""
    return bool((abs(matrix) <= _NEGLIGIBLE_CHANGE * terms).all())
