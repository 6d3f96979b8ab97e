"""Whether a run of P X = Q did better than X = 0, and how much of its solution rounding can account for."""

import math
from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation
from dcm.znn.problems.assessment import Assessment, count_transient_rounds
from dcm.znn.problems.linear.rounding import bound_solution_rounding, compute_error_tolerances
from dcm.znn.tracking import SolutionComparison, is_no_better_than_zero

MAX_RELATIVE_ROUNDING = 0.01
"""A larger `rounding_bound` causes a warning."""

# `rounding_bound` depends on a solution that differs between machines by up to that fraction.
_ROUNDING_BOUND_RELATIVE_TOLERANCE = 0.5
_ROUNDING_BOUND_ABSOLUTE_TOLERANCE = 1e-3


class LinearAssessment(Assessment):
    def __init__(self, equation: Equation, round_count: int) -> None:
        self._equation = equation
        self._zero = np.zeros(equation.shape)
        self._errors, self._zero_errors = array("d"), array("d")
        self._comparison = SolutionComparison(round_count, equation.has_truth)
        self.add_solution(0, equation.initial, equation.compute_error(0, equation.initial))

    @override
    def add_solution(self, index: int, X: FloatArray, error: float) -> Sequence[float]:
        self._errors.append(error)
        self._zero_errors.append(self._equation.compute_error(index, self._zero))
        if self._comparison.is_probe(index):
            self._comparison.add_solution(index, X, self._equation.compute_exact_solution(index))
        return ()

    @override
    def get_zero_error(self) -> float:
        return max(self._zero_errors)

    @override
    def get_summary_fields(self) -> Mapping[str, Any]:
        fields: dict[str, Any] = {}
        if self._equation.preconditioner_scale is not None:
            fields["rounding_bound"] = self._bound_relative_rounding()
        if self._equation.stored_format != 1 and self._is_no_better_than_zero():
            fields["not_tracking"] = True
        return fields

    @override
    def get_tolerance(self, name: str) -> float | None:
        if name != "rounding_bound":
            return None
        bound = self._bound_relative_rounding()
        return _ROUNDING_BOUND_ABSOLUTE_TOLERANCE + _ROUNDING_BOUND_RELATIVE_TOLERANCE * bound

    def _bound_relative_rounding(self) -> float:
        return self._equation.bound_relative_rounding(len(self._errors) - 1)

    def _is_no_better_than_zero(self) -> bool:
        round_count = len(self._errors) - 1
        transient_count = count_transient_rounds(round_count)
        if self._comparison.is_no_better_than_zero(transient_count, self._bound_solution_rounding):
            return True
        errors, zero_errors = np.array(self._errors), np.array(self._zero_errors)
        compare = partial(is_no_better_than_zero, errors, zero_errors, transient_count)
        # Most runs need no rounding bound, which is expensive.
        return compare(rounding_error=0.0) and compare(
            rounding_error=max(0.0, *map(self._bound_zero_error_rounding, (0, round_count // 2, round_count)))
        )

    def _bound_zero_error_rounding(self, index: int) -> float:
        return compute_error_tolerances(self._equation, index, 0.0, self._zero_errors[index])[0]

    def _bound_solution_rounding(self, index: int) -> float:
        equation = self._equation
        solve_error = math.sqrt(equation.initial.size) * bound_solution_rounding(equation, index)
        return solve_error + equation.bound_metric_errors(index).truth
