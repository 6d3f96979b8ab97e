"""The audit's tolerances on the errors in rounds.csv and summary.json."""

import math
from array import array

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.problem import Problem

TIE_MARGIN = 1 + math.pi * 1e-6
"""A factor on each threshold. Round-number inputs give ratios such as exactly 100, at which machines that
round differently would disagree, so it is irrational."""


class ErrorTolerances:
    """They are computed on request: an audit on the run's own machine finds no difference to tolerate."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._pending_rounds = array("d")
        self._row_length = 2 + problem.condense_solution(problem.initial).size
        self._latest = self._maximum = (0.0, 0.0)
        """The tolerances on the error and on the solution error."""

    def add_round(self, index: int, X: FloatArray, error: float) -> None:
        """`error` is that of X at sample `index`."""
        self._pending_rounds.extend((index, error, *self._problem.condense_solution(X).ravel().tolist()))

    def get_tolerance(self, name: str) -> float:
        """`name` is a column of the latest round or a summary field."""
        # Solutions and weights are copied from the records. Only the errors depend on libm and BLAS.
        if not name.endswith(("error", "mae", "rmse")):
            return 0.0
        for row in np.array(self._pending_rounds).reshape(-1, self._row_length):
            self._latest = self._problem.bound_error_rounding(int(row[0]), row[2:, None], float(row[1]))
            self._maximum = max(self._maximum[0], self._latest[0]), max(self._maximum[1], self._latest[1])
        self._pending_rounds.clear()
        is_latest = name in ("error", "solution_error") and self._problem.stored_format != 1
        return (self._latest if is_latest else self._maximum)[name.startswith("solution_")]
