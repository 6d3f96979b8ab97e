"""Whether a run of a nonlinear problem is near a solution, by Newton's method from its X at a few samples.

A small residual does not show that: exp(x) = 0 has one at x = −50, and no solution.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.probes import list_probe_indices
from dcm.znn.norms import compute_norm
from dcm.znn.problems.assessment import Assessment, count_transient_rounds
from dcm.znn.problems.expressions.newton import is_one_sided_solution, solve_sample
from dcm.znn.problems.nonlinear_problem import NonlinearProblem
from dcm.znn.step_system import StepFailure
from dcm.znn.tracking import MAX_DIRECT_SOLVES, SolutionComparison

_DIVERGENCE_FACTOR = math.pi
"""It is irrational, so that rounding cannot decide a run with round-number inputs."""
_KINK_ADVICE = (
    ". If X is at a kink of abs, min or max, move initial off it, or replace the kink by inequalities"
)


class NewtonAssessment(Assessment):
    def __init__(
        self, problem: NonlinearProblem, round_count: int, variable_count: int, has_kinks: bool
    ) -> None:
        self._problem, self._variable_count, self._has_kinks = problem, variable_count, has_kinks
        self._round_count, self._transient_count = round_count, count_transient_rounds(round_count)
        self._max_error_exponent = -math.inf
        self._probe_indices = frozenset(list_probe_indices(round_count, MAX_DIRECT_SOLVES).tolist())
        self._comparison = SolutionComparison(round_count, problem.has_truth)
        self._failures: dict[int, StepFailure] = {}
        """The probes from whose X Newton's method finds no solution."""
        self._distances: dict[int, float] = {}
        """‖x − x*‖ at each probe with a solution."""
        self._max_solution_norm = self._disturbance_bound = 0.0
        self._index, self._X = 0, problem.initial
        self.add_solution(0, problem.initial, 0.0)

    @override
    def add_solution(self, index: int, X: FloatArray, error: float) -> Sequence[float]:
        if math.isnan(error):  # the run stops, because X is outside the domain of F
            return ()
        self._disturbance_bound += self._problem.bound_disturbance(index - 1) if index else 0.0
        # A probe without a solution is slow, and only the first in the steady state is reported.
        is_probing = index == self._round_count or max(self._failures, default=0) <= self._transient_count
        exact = self._solve_probe(index, X) if is_probing and index in self._probe_indices else None
        if is_probing and index > self._transient_count and error:
            self._probe_error_peak(index, X, error)
        self._index, self._X, count = index, X, self._variable_count
        if self._problem.has_truth:
            exact = self._problem.compute_exact_solution(index, X)
        if exact is not None or index == 0:
            self._comparison.add_solution(index, X[:count], (0 * X if exact is None else exact)[:count])
        return ()

    @override
    def get_summary_fields(self) -> Mapping[str, Any]:
        fields: dict[str, Any] = {}
        transient_count = count_transient_rounds(self._index)
        if indices := [index for index in self._failures if index > transient_count]:
            fields["first_unresolved_round"] = indices[0] - 1
        if self._comparison.is_no_better_than_zero(transient_count, lambda _: self._bound_rounding()):
            fields["not_tracking"] = True
        return fields

    @override
    def find_failure(self) -> str | None:
        t = self._problem.get_time(self._index)
        if self._failures.get(self._index) not in (None, StepFailure.INFEASIBLE):
            advice = "check that there is one, and choose an initial closer to it or a shorter period"
            return (
                f"the run did not converge: at t = {t:.14g}, Newton's method finds no solution near X: "
                f"{advice}{_KINK_ADVICE if self._has_kinks else ''}"
            )
        distance = self._distances.get(self._index, 0.0)
        reference = max(self._max_solution_norm, min(self._distances.values(), default=0.0))
        is_disturbance = (
            self._problem.compute_error(self._index, self._X) < _DIVERGENCE_FACTOR * self._disturbance_bound
        )
        if (
            distance > _DIVERGENCE_FACTOR * reference
            and distance > self._bound_rounding()
            and not is_disturbance
        ):
            return (
                f"the solution diverged, to a distance of {distance:.3g} from the exact one at t = {t:.14g}: "
                "lower the period or the gains, or use the screen verify against attacks"
            )
        return None

    def _probe_error_peak(self, index: int, X: FloatArray, error: float) -> None:
        """Probe where the error first reaches a power of 2: a solution can vanish between regular probes.

        Rounding decides which of the smallest errors are probed, so only a failure is recorded.
        """
        if (exponent := math.frexp(error / math.pi)[1]) <= self._max_error_exponent:
            return
        self._max_error_exponent = exponent
        if index not in self._probe_indices and self._find_solution(index, X) is StepFailure.UNSOLVED:
            self._failures[index] = StepFailure.UNSOLVED

    def _find_solution(self, index: int, X: FloatArray) -> FloatArray | StepFailure:
        solution = solve_sample(self._problem, index, X, self._variable_count)
        if isinstance(solution, StepFailure) or not self._has_kinks:
            return solution
        is_one_sided = is_one_sided_solution(self._problem, index, solution, self._variable_count)
        return StepFailure.UNSOLVED if is_one_sided else solution

    def _solve_probe(self, index: int, X: FloatArray) -> FloatArray | None:
        solution = self._find_solution(index, X)
        if isinstance(solution, StepFailure):
            # A round without a step has its own summary fields.
            if solution is not StepFailure.INFEASIBLE or not np.array_equal(X, self._X):
                self._failures[index] = solution
            return None
        self._distances[index] = compute_norm((X - solution)[: self._variable_count])
        self._max_solution_norm = max(self._max_solution_norm, compute_norm(solution[: self._variable_count]))
        return solution

    def _bound_rounding(self) -> float:
        J = self._problem.linearize(self._index, self._X).J
        if not np.isfinite(J).all():
            return 0.0
        return self._problem.bound_residual_rounding(self._index, self._X) * compute_norm(np.linalg.pinv(J))
