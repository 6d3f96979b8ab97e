"""The Problem whose F is a list of nodes of an expression graph."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.expression_graph import TIME_NODE, ExpressionEvaluator
from dcm.znn.equation.operation_errors import OPERATION_ERROR
from dcm.znn.equation.reproducible_evaluation import evaluate_reproducibly
from dcm.znn.equation.sample_block import MAX_ENTRY
from dcm.znn.norms import compute_norm, compute_score
from dcm.znn.problems.assessment import Assessment
from dcm.znn.problems.box import Box
from dcm.znn.problems.expressions.assessment import NewtonAssessment
from dcm.znn.problems.expressions.compiled_function import MAX_VALUE, CompiledFunction
from dcm.znn.problems.expressions.differentiation import Differentiator, Term
from dcm.znn.problems.expressions.newton import solve_sample
from dcm.znn.problems.expressions.settings import ExpressionSettings
from dcm.znn.problems.extrapolation import ExtrapolationWeights, compute_polynomial_weights
from dcm.znn.problems.nonlinear_problem import Linearization, NonlinearProblem
from dcm.znn.problems.problem import ProblemInputs
from dcm.znn.step_system import ROUNDING_TOLERANCE, StepFailure

_CACHE_SIZE = 32
_MAX_NAMED_VALUES = 6
_COVERED_MAGNITUDE = 32
"""Up to this multiple of an entry of J, its rounding error is within ROUNDING_TOLERANCE of the entry."""
_INITIAL_SHIFT = math.pi * 1e-10
_MAX_ROUNDING_SHARE = 0.1
"""An entry of J counts as 0 below this share of its change over a relative _INITIAL_SHIFT of X."""
_INITIAL_ADVICE = "choose an initial closer to the solution, or a shorter period"
_ADVICE = {
    StepFailure.INFEASIBLE: "check the constraints and the bounds, or choose an initial that satisfies them",
    StepFailure.MULTIPLIER_LIMIT: (
        "check that the constraints are feasible and have gradients near 1, "
        "and that the objective's gradient is under 1e6 times its curvature"
    ),
}


class ExpressionProblem(NonlinearProblem):
    """X begins with the named variables. A subclass's constructor ends with `compile_equations`."""

    box: Box | None = None
    has_kinks = False
    """Whether F contains one-sided derivatives. It can then be 0 at a point that is not a solution."""

    def __init__(self, settings: ExpressionSettings, inputs: ProblemInputs) -> None:
        self.period, self.stored_format = inputs.period, inputs.stored_format
        self.variable_names = settings.variables
        self.has_truth = settings.truth is not None
        self._graph, self._nodes = settings.parse_expressions()
        self._source_node_count = len(self._graph.depths)
        self._expression_keys = settings.expression_keys
        self._differentiator = Differentiator(self._graph)
        self._get_values = lru_cache(_CACHE_SIZE)(self._compute_values)
        self._get_linearization = lru_cache(_CACHE_SIZE)(self._compute_linearization)
        self._get_magnitudes = lru_cache(_CACHE_SIZE)(self._compute_magnitudes)
        self._get_truth = lru_cache(_CACHE_SIZE)(self._compute_truth)

    def get_terms(self, key: str) -> list[Term]:
        return [Term(self._graph, node) for node in self._nodes[key]]

    def evaluate_constants(self, key: str) -> FloatArray | None:
        """Return the entries of `key` at t = 0 as a column, with the same bits on every machine."""
        if key not in self._nodes:
            return None
        values = evaluate_reproducibly(
            ExpressionEvaluator(self._graph, {key: [self._nodes[key]]}), key, 0.0
        ).T
        for number, value in enumerate(values.ravel(), 1):
            if not abs(value) <= MAX_ENTRY:
                raise InputError(f"equation: {key}.{number} is {value:g}: it must be within ±{MAX_ENTRY:g}")
        return values

    def compile_equations(self, F: Sequence[Term], initial: FloatArray) -> None:
        """`F` has one term for each variable of the graph."""
        size, graph = len(F), self._graph
        self.solution_shape = self.residual_shape = (size, 1)
        self.initial = initial
        self.initial.flags.writeable = False
        rows = self._differentiator.add_jacobian(F, [*graph.variables, TIME_NODE])
        rates = [row.get(size, F[0].convert_operand(0)) for row in rows]
        J = {i * size + j: term for i, row in enumerate(rows) for j, term in row.items() if j < size}
        self._J_indices = np.array(list(J), np.int64)
        # The scenario's own entries are outputs too: log(x) is undefined where its derivative is not.
        entries = [node for key in self._expression_keys for node in self._nodes[key]]
        self._function = CompiledFunction(graph, [term.node for term in (*F, *rates, *J.values())] + entries)
        self._truth = CompiledFunction(graph, self._nodes["truth"]) if self.has_truth else None

    @override
    def linearize(self, index: int, X: FloatArray) -> Linearization:
        return self._get_linearization(index, X.tobytes())

    @override
    def extrapolate(
        self, index: int, Y: FloatArray, weights: ExtrapolationWeights
    ) -> tuple[FloatArray, FloatArray]:
        sample_count, size, point = len(weights.values), len(Y), Y.tobytes()
        samples = np.array([self._get_values(index - lag, point) for lag in range(sample_count)])
        values, rates, J_values = np.array([*weights, compute_polynomial_weights(sample_count)]) @ samples
        return self._extract_jacobian(J_values), (values[:size] + rates[size : 2 * size])[:, None]

    @override
    def compute_magnitude(self, index: int, X: FloatArray) -> float:
        return compute_norm(self.compute_row_magnitudes(index, X))

    @override
    def compute_row_magnitudes(self, index: int, X: FloatArray) -> FloatArray:
        return self._get_magnitudes(index, X.tobytes())

    @override
    def get_step_box(self, X: FloatArray) -> Box | None:
        return self.box

    @override
    def project_residual(self, F: FloatArray, candidate: FloatArray) -> FloatArray:
        return self.box.project_residual(F, candidate) if self.box else F

    @override
    def compute_error(self, index: int, X: FloatArray) -> float:
        return math.hypot(*self.project_residual(self.evaluate(index, X), X).ravel().tolist())

    @override
    def compute_solution_error(self, index: int, X: FloatArray) -> float:
        return compute_score(X[: len(self.variable_names)] - self._get_truth(index))

    @override
    def bound_error_rounding(self, index: int, X: FloatArray, error: float) -> tuple[float, float]:
        truth_error = 0.0
        if self._truth:
            truth_error = compute_norm(self._truth.bound_errors(self.get_time(index), [0.0] * len(X)))
            truth_error += ROUNDING_TOLERANCE * (compute_norm(X) + compute_norm(self._get_truth(index)))
        return self.bound_residual_rounding(index, X), truth_error

    @override
    def compute_exact_solution(self, index: int, X: FloatArray) -> FloatArray:
        exact = np.full(self.shape, np.nan)
        if self.has_truth:
            exact[: len(self.variable_names)] = self._get_truth(index)
            return exact
        solution = solve_sample(self, index, X, len(self.variable_names))
        return exact if isinstance(solution, StepFailure) else solution

    @override
    def find_fault(self, index: int) -> str | None:
        if self._truth and math.isnan(self._get_truth(index)[0, 0]):
            return f"at t = {self.get_time(index):.14g}, truth is undefined or outside ±{MAX_VALUE:g}"
        return None

    @override
    def find_solution_fault(self, index: int, X: FloatArray) -> str | None:
        F, J, _ = self.linearize(index, X)
        if math.isnan(F[0, 0]):
            return self._describe_undefined_point(index, X)
        if index == 0:  # an entry such as cos(pi/2) is 0 except for the rounding of `initial`
            change = self.linearize(0, X * (1 + _INITIAL_SHIFT)).J - J
            J = np.where(abs(J) < _MAX_ROUNDING_SHARE * abs(change), 0.0, J)
        fault = self.find_jacobian_fault(J)
        return fault and f"at {self.format_point(index, X)}, {fault}"

    def find_jacobian_fault(self, J: FloatArray) -> str | None:
        """Return the reason why a system with this J has no unique solution, if there is one."""
        raise NotImplementedError

    @override
    def describe_step_failure(self, index: int, failure: StepFailure, X: FloatArray) -> str:
        if failure is StepFailure.UNDEFINED:  # the model may have evaluated F at X and an earlier sample
            for earlier_index in range(index, max(index - _CACHE_SIZE, -1), -1):
                if math.isnan(self.evaluate(earlier_index, X)[0, 0]):
                    return self._describe_undefined_point(earlier_index, X)
        return f"at {self.format_point(index, X)}, {failure.value}: {_ADVICE.get(failure, _INITIAL_ADVICE)}"

    def format_point(self, index: int, X: FloatArray) -> str:
        values = [
            f"{name[:40]} = {value:.4g}" for name, value in zip(self.variable_names, X.flat, strict=False)
        ]
        ellipsis = ", ..." if len(values) > _MAX_NAMED_VALUES else ""
        return f"t = {self.get_time(index):.14g} ({', '.join(values[:_MAX_NAMED_VALUES])}{ellipsis})"

    @override
    def get_entry_name(self, entry_index: int) -> str:
        return self.variable_names[entry_index]

    @override
    def create_assessment(self, round_count: int) -> Assessment:
        return NewtonAssessment(self, round_count, len(self.variable_names), self.has_kinks)

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        if (round_number := summary.get("first_unresolved_round")) is None:
            return []
        return [
            f"X is not near a solution at t = {self.get_time(round_number + 1):.14g}: Newton's method "
            "does not converge from it, so there may be none at that time"
        ]

    def _describe_undefined_point(self, index: int, X: FloatArray) -> str:
        location, graph = self.format_point(index, X), self._graph
        if not (
            undefined := self._function.find_undefined_operation(self.get_time(index), X.ravel().tolist())
        ):
            return f"at {location}, the equation or a derivative is outside ±{MAX_VALUE:g}: {_INITIAL_ADVICE}"
        node, operation = undefined
        cause = f"a derivative of the equation is not finite, because of {operation}"
        if node < self._source_node_count:
            key, number = next(
                (key, number)
                for key in self._expression_keys
                for number, entry in enumerate(self._nodes[key], 1)
                if node in graph.find_required_nodes([entry])
            )
            entry_name = key if key == "objective" else f"{key}.{number}"
            cause = f"{entry_name} leaves its domain: {operation} is not finite"
        if graph.find_required_nodes([node]).isdisjoint(graph.variables):
            return f"at {location}, {cause}"
        return f"at {location}, {cause}: {_INITIAL_ADVICE}"

    def _compute_values(self, index: int, point: bytes) -> FloatArray:
        """Return F, ∂F/∂t and the non-zero entries of J."""
        values = self._function.evaluate(self.get_time(index), np.frombuffer(point).tolist())
        values.flags.writeable = False
        return values

    def _compute_linearization(self, index: int, point: bytes) -> Linearization:
        values, size = self._get_values(index, point), len(self.initial)
        return Linearization(
            values[:size, None], self._extract_jacobian(values), values[size : 2 * size, None]
        )

    def _extract_jacobian(self, values: FloatArray) -> FloatArray:
        size = len(self.initial)
        J = np.zeros(size * size)
        J[self._J_indices] = values[2 * size : 2 * size + len(self._J_indices)]
        J.flags.writeable = False
        return J.reshape(size, size)

    def _compute_magnitudes(self, index: int, point: bytes) -> FloatArray:
        """A running error bound, which unlike the largest intermediate value follows the units of F."""
        errors = self._function.bound_errors(self.get_time(index), np.frombuffer(point).tolist())
        size, values = len(self.initial), self._get_values(index, point)
        magnitudes = errors / OPERATION_ERROR + abs(values)
        # J multiplies the step, and T has a term for that product. Only for cancellation in J does the
        # period stand in for the step, because it is far too large for a variable in small units.
        cancellation = np.maximum(magnitudes - _COVERED_MAGNITUDE * abs(values), 0)
        rate_magnitudes = magnitudes[size : 2 * size] + self._extract_jacobian(cancellation).sum(axis=1)
        products = self._extract_jacobian(magnitudes) @ np.minimum(abs(np.frombuffer(point)), self.period)
        return np.asarray(magnitudes[:size] + products + self.period * rate_magnitudes)[:, None]

    def _compute_truth(self, index: int) -> FloatArray:
        assert self._truth is not None
        return self._truth.evaluate(self.get_time(index), [0.0] * len(self.initial))[
            : len(self.variable_names), None
        ]
