"""The checks of a finished run: whether it had steps, and whether it did better than X = 0."""

import math
from array import array
from collections.abc import Callable
from functools import partial

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.probes import list_probe_indices
from dcm.znn.norms import compute_score

MAX_FINAL_ROUNDS_WITHOUT_STEP = 4
"""A lost message can cost the last rounds their step. More of them leave a stale X as the result."""

# The threshold is irrational and below 1, so that rounding cannot decide a run whose X stays 0.
_MIN_ERROR_RATIO = 1 - math.pi * 1e-3
_NEGLIGIBLE_ERROR_RATIO = math.pi * 1e-7
_MIN_FINAL_ROUND_COUNT = 10
MAX_DIRECT_SOLVES = 128


def describe_missing_steps(
    round_count: int, stepless_count: int, final_stepless_count: int, cause: str | None
) -> str | None:
    """Return the reason why a run with these numbers of rounds without a step has failed, if it has."""
    if stepless_count == round_count:
        rounds = "any round"
    elif final_stepless_count > MAX_FINAL_ROUNDS_WITHOUT_STEP:
        rounds = f"round {round_count - final_stepless_count} or later"
    elif 2 * stepless_count > round_count:
        rounds = f"{stepless_count} of {round_count} rounds"
    else:
        return None
    cause = cause or "the workers' results were missing, or the screen rejected them"
    return f"no group had a step in {rounds}, so X was not updated: {cause}"


def is_no_better_than_zero(
    errors: FloatArray, zero_errors: FloatArray, transient_count: int, rounding_error: float
) -> bool:
    """Compare the mean errors of X and of X = 0, over the last tenth of the run and over its steady state.

    Both series begin with the initial sample. An error up to `rounding_error` counts as 0.
    """
    round_count, initial_error = len(errors) - 1, errors[0]
    steady = slice(1 + transient_count, None)
    final = slice(-min(max(transient_count, _MIN_FINAL_ROUND_COUNT), round_count - transient_count), None)
    if zero_errors.max() > rounding_error:
        # The floor is for a solution that decays to 0, and the maximum for one that crosses 0 at the end.
        floor = _NEGLIGIBLE_ERROR_RATIO * float(zero_errors.max())
        steady_limit = max(_MIN_ERROR_RATIO * float(zero_errors[steady].mean()), floor)
        final_limit = max(_MIN_ERROR_RATIO * float(zero_errors[final].mean()), steady_limit)
    else:  # X = 0 is the solution, so any progress towards it is sufficient
        steady_limit = final_limit = max(_MIN_ERROR_RATIO * initial_error, rounding_error)
    # The error of a distant `initial` can dominate the mean of a run that then tracks well.
    is_converging = initial_error > 2 * zero_errors.max() and initial_error > errors[steady].max()
    return bool(
        errors[final].mean() > final_limit or (errors[steady].mean() > steady_limit and not is_converging)
    )


class SolutionComparison:
    """Compares ‖X − X*‖ with ‖X*‖: if P is ill-conditioned, a small residual does not imply a good X.

    With `truth` it uses every sample, and otherwise a bounded number of probes.
    """

    def __init__(self, round_count: int, has_truth: bool) -> None:
        self._has_truth = has_truth
        self._probe_indices = frozenset(list_probe_indices(round_count, MAX_DIRECT_SOLVES).tolist())
        self._indices, self._errors, self._zero_errors = array("q"), array("d"), array("d")

    def is_probe(self, index: int) -> bool:
        return self._has_truth or index in self._probe_indices

    def add_solution(self, index: int, X: FloatArray, exact: FloatArray) -> None:
        """The first call is for sample 0."""
        self._indices.append(index)
        self._errors.append(compute_score(X - exact.reshape(X.shape)))
        self._zero_errors.append(compute_score(exact))

    def is_no_better_than_zero(
        self, transient_round_count: int, bound_rounding: Callable[[int], float]
    ) -> bool:
        """`bound_rounding` returns the rounding error of X* at a sample."""
        indices = self._indices
        transient_count = int(np.searchsorted(indices, transient_round_count, side="right")) - 1
        if transient_count == len(indices) - 1:  # the run stopped before a probe of its steady state
            return False
        errors, zero_errors = np.array(self._errors), np.array(self._zero_errors)
        compare = partial(is_no_better_than_zero, errors, zero_errors, transient_count)
        return compare(rounding_error=0.0) and compare(
            rounding_error=max(map(bound_rounding, {0, indices[len(indices) // 2], indices[-1]}))
        )
