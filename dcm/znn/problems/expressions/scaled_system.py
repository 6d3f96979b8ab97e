"""A bounded system whose check does not depend on the units of its equations or of its unknowns.

Unscaled, an objective of magnitude 1e5 would raise T to 1e-3, and `verify` would accept that violation of a
constraint. So each row of J is scaled to unit norm, and entry j of X is measured in units of column j's norm.
"""

import math
from functools import cached_property
from typing import override

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.bounded_matrix import EPSILON
from dcm.znn.norms import compute_norm, compute_row_norms
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.box import Box
from dcm.znn.step_system import ROUNDING_TOLERANCE

MAX_CONDITION = math.pi * 1e12
"""It is irrational, so that round-number inputs do not put a matrix exactly at the limit."""

_PRODUCT_ERROR = 32 * EPSILON
_ACTIVE_ROW_MARGIN = 64


class ScaledSystem(BoundedSystem):
    """The norm of a row is taken over its first `variable_count` entries, which excludes multipliers."""

    def __init__(self, task: StepTask, variable_count: int) -> None:
        self.variable_count = variable_count
        self.row_norms = compute_row_norms(task.J[:, :variable_count])
        super().__init__(task.J / self.row_norms, task.r / self.row_norms, task)
        self.units = compute_row_norms(self.A.T)
        self._scaled_box = self.step_box and Box(*(self.units * bound for bound in self.step_box))

    @override
    def perturb(self, error: FloatArray) -> BoundedSystem:
        return type(self)(self.task._replace(r=self.task.r + self.row_norms * error), self.variable_count)

    @override
    def compute_residuals(self, steps: FloatArray) -> FloatArray:
        """They include the rounding of A θ, which could otherwise decide on a huge θ in A's null space."""
        residuals, scaled_steps = self.A @ steps - self.b, self.units * steps
        if self._scaled_box:
            residuals = self._scaled_box.project_residual(residuals, scaled_steps)
        return abs(residuals) + _PRODUCT_ERROR * abs(scaled_steps)

    @override
    def bound_product(self, vector: FloatArray) -> float:
        return math.sqrt(len(vector)) * compute_norm(self.units * vector)

    @cached_property
    @override
    def min_rounding_bound(self) -> float:
        """It has no term in b, whose entry for an inactive constraint can be arbitrarily large."""
        return ROUNDING_TOLERANCE * self.bound_product(self.X) if np.isfinite(self.b).all() else math.nan

    @override
    def combine_errors(self, errors: FloatArray, step: FloatArray) -> float:
        """The error of a row has no effect if the honest step leaves that row far from zero."""
        limits = _ACTIVE_ROW_MARGIN * (errors + self.bound_solve_error(step))
        return compute_norm(errors[abs(self.A @ step - self.b) <= limits])

    @override
    def convert_magnitudes(self, magnitudes: FloatArray) -> FloatArray:
        return magnitudes / self.row_norms
