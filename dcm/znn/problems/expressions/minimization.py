"""The form `minimize`, as its KKT conditions.

X = (x, ν, μ) and F = (∇f + ν·∇h + μ·∇g, −h, −g), within the bounds on x and μ ≥ 0.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.box import Box
from dcm.znn.problems.expressions.differentiation import Term
from dcm.znn.problems.expressions.kkt_system import KktSystem, is_positive_definite
from dcm.znn.problems.expressions.problem import ExpressionProblem
from dcm.znn.problems.expressions.settings import INFINITE_BOUNDS, MinimizationSettings
from dcm.znn.problems.problem import ProblemInputs


class MinimizationProblem(ExpressionProblem):
    settings_type: ClassVar = MinimizationSettings
    error_label: ClassVar[str] = "KKT residual"

    def __init__(self, settings: MinimizationSettings, inputs: ProblemInputs) -> None:
        super().__init__(settings, inputs)
        bounds = self._evaluate_bounds(settings)
        initial = self._evaluate_initial(bounds)
        self._equality_count = equality_count = len(settings.equalities)
        constraints = [*self.get_terms("equalities"), *self.get_terms("inequalities")]
        multiplier_bounds = np.where(np.arange(len(constraints)) < equality_count, -np.inf, 0.0)[:, None]
        self.box = Box(
            np.vstack([bounds.lower, multiplier_bounds]),
            np.vstack([bounds.upper, np.full_like(multiplier_bounds, np.inf)]),
        )
        variables, (lagrangian,) = list(self._graph.variables), self.get_terms("objective")
        for constraint in constraints:
            lagrangian = lagrangian + Term(self._graph, self._graph.add_variable()) * constraint
        gradient = self._differentiator.add_gradient(lagrangian, variables)
        self.has_kinks = self._differentiator.has_kinks
        F = [*gradient, *(-constraint for constraint in constraints)]
        self.compile_equations(F, np.vstack([initial, np.zeros_like(multiplier_bounds)]))

    @override
    def build_system(self, task: StepTask) -> BoundedSystem:
        return KktSystem(task, len(self.variable_names))

    @override
    def find_jacobian_fault(self, J: FloatArray) -> str | None:
        count = len(self.variable_names)
        if is_positive_definite(J[:count, :count]):
            return None
        eigenvalues = np.linalg.eigvalsh(J[:count, :count])
        return (
            f"the Hessian of the {'Lagrangian' if count < len(J) else 'objective'} is not positive definite "
            f"(its eigenvalues range from {eigenvalues[0]:.3g} to {eigenvalues[-1]:.3g}): choose an initial "
            "closer to a strict minimum, or add a convex term to the objective"
        )

    @override
    def get_entry_name(self, entry_index: int) -> str:
        if (constraint_index := entry_index - len(self.variable_names)) < 0:
            return super().get_entry_name(entry_index)
        if constraint_index < self._equality_count:
            return f"ν{constraint_index + 1}"
        return f"μ{constraint_index - self._equality_count + 1}"

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        warnings = super().get_result_warnings(summary)
        if count := summary.get("infeasible_rounds"):
            t = self.get_time(summary["first_infeasible_round"])
            warnings.append(f"the constraints were infeasible in {count} rounds, the first at t = {t:.14g}")
        return warnings

    def _evaluate_bounds(self, settings: MinimizationSettings) -> Box:
        columns = []
        for key, entries, default in ("lower", settings.lower, -np.inf), ("upper", settings.upper, np.inf):
            values = self.evaluate_constants(key)
            column = np.full((len(settings.variables), 1), default) if values is None else values
            for index, entry in enumerate(entries or ()):
                column[index] = INFINITE_BOUNDS.get(entry, column[index])
            columns.append(column)
        for name, (lower, upper) in zip(settings.variables, np.hstack(columns), strict=True):
            if not (lower <= upper and lower < np.inf and upper > -np.inf):
                raise InputError(
                    f"equation: no value of {name} is between lower = {lower:g} and upper = {upper:g}"
                )
        return Box(*columns)

    def _evaluate_initial(self, bounds: Box) -> FloatArray:
        if (initial := self.evaluate_constants("initial")) is None:
            return bounds.clip(np.zeros_like(bounds.lower))
        for name, (value, lower, upper) in zip(
            self.variable_names, np.hstack([initial, *bounds]), strict=True
        ):
            if not lower <= value <= upper:
                raise InputError(
                    f"equation: initial has {name} = {value:g}, outside its bounds [{lower:g}, {upper:g}]"
                )
        return initial
