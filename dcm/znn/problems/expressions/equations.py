"""The form `nonlinear`: as many equations F(x, t) = 0 as variables."""

from typing import ClassVar, override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_row_norms
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.expressions.problem import ExpressionProblem
from dcm.znn.problems.expressions.scaled_system import MAX_CONDITION, ScaledSystem
from dcm.znn.problems.expressions.settings import EquationsSettings
from dcm.znn.problems.problem import ProblemInputs


class EquationsProblem(ExpressionProblem):
    settings_type: ClassVar = EquationsSettings
    error_label: ClassVar[str] = "residual ‖F‖"

    def __init__(self, settings: EquationsSettings, inputs: ProblemInputs) -> None:
        super().__init__(settings, inputs)
        initial = self.evaluate_constants("initial")
        self.compile_equations(
            self.get_terms("F"), np.zeros((len(settings.F), 1)) if initial is None else initial
        )

    @override
    def build_system(self, task: StepTask) -> BoundedSystem:
        return ScaledSystem(task, len(task.Y))

    @override
    def find_jacobian_fault(self, J: FloatArray) -> str | None:
        """The second scaling removes the units of the variables."""
        scaled = J / compute_row_norms(J)
        for matrix in scaled, scaled / compute_row_norms(scaled.T).T:
            singular_values = np.linalg.svdvals(matrix)
            if MAX_CONDITION * singular_values[-1] > singular_values[0]:
                return None
        return (
            "the Jacobian of F is singular: choose an initial closer to a solution, "
            "and check that the equations are independent and have one at that time"
        )
