"""The task of a model that takes several Newton steps in a round. Its result has one column per step."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from typing import override

import numpy as np

from dcm.messages.serialization import pack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.bounded_system import BoundedSystem
from dcm.znn.problems.box import Box
from dcm.znn.step_system import ModelErrors, StepFailure, StepSystem


class IteratedSystem(StepSystem):
    """As a StepSystem, it is the last system of an honest worker, in terms of the sum of all its steps."""

    def __init__(
        self,
        build_iteration: Callable[[int, FloatArray], BoundedSystem],
        iteration_count: int,
        X: FloatArray,
        box: Box | None,
    ) -> None:
        self._build_iteration, self._box = build_iteration, box
        self._systems: dict[tuple[int, bytes], BoundedSystem] = {}
        self.iteration_count = iteration_count
        self._steps: list[FloatArray] = []
        self._first = self._last = self._get_iteration(0, X)
        for iteration in range(1, iteration_count):
            if self._last.find_failure():
                break
            self._steps.append(step := self._last.solve())
            self._last = self._get_iteration(iteration, self._advance(self._last, step))
        self._offset = reduce(np.add, self._steps) if self._steps else np.zeros(X.shape)
        super().__init__(self._last.A, self._last.b + self._last.A.dot(self._offset), X, 0.0, 0.0)

    @override
    def iterate_systems(self, result: FloatArray) -> Iterator[tuple[StepSystem, FloatArray]]:
        system = self._first
        for iteration in range(self.iteration_count):
            yield system, (step := result[:, iteration : iteration + 1])
            if iteration + 1 < self.iteration_count:
                system = self._get_iteration(iteration + 1, self._advance(system, step))

    @cached_property
    @override
    def packed_step(self) -> bytes:
        return pack_matrix(np.concatenate([*self._steps, self._last.solve()], axis=1))

    @override
    def convert_to_result(self, step: FloatArray) -> FloatArray:
        """The last column gets the difference between `step` and the honest sum."""
        if step.shape != self.X.shape:
            return step
        last_step = self._last.solve()
        return np.hstack([*self._steps, last_step + (step - (self._offset + last_step))])

    @override
    def solve(self, error: FloatArray | None = None) -> FloatArray:
        return self._offset + self._last.solve(error)

    @override
    def find_failure(self) -> StepFailure | None:
        return self._last.find_failure()

    @override
    def get_last_point(self) -> FloatArray:
        return self._last.X

    @override
    def compute_residuals(self, steps: FloatArray) -> FloatArray:
        return self._last.compute_residuals(steps - self._offset)

    @override
    def compute_shortfall(self, step: FloatArray) -> FloatArray:
        return self._last.compute_shortfall(step - self._offset)

    @override
    def bound_shortfall_rounding(self, step: FloatArray) -> float:
        return self._last.bound_shortfall_rounding(step - self._offset)

    @cached_property
    @override
    def min_rounding_bound(self) -> float:
        return self._last.min_rounding_bound

    @cached_property
    @override
    def rounding_bounds(self) -> ModelErrors:
        return self._last.rounding_bounds

    def _advance(self, system: BoundedSystem, step: FloatArray) -> FloatArray:
        return self._box.clip(system.X + step) if self._box else system.X + step

    def _get_iteration(self, iteration: int, Y: FloatArray) -> BoundedSystem:
        """Workers that send equal steps share their systems."""
        if (key := (iteration, Y.tobytes())) not in self._systems:
            self._systems[key] = self._build_iteration(iteration, Y)
        return self._systems[key]
