"""What the forms with a nonlinear F share: each step solves a linearization of F at the current point."""

import math
from abc import abstractmethod
from functools import partial
from typing import NamedTuple, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.bounded_matrix import EPSILON
from dcm.znn.equation import Sample
from dcm.znn.norms import compute_norm
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.box import Box
from dcm.znn.problems.extrapolation import ExtrapolationWeights
from dcm.znn.problems.iterated_system import IteratedSystem
from dcm.znn.problems.problem import IntegralState, Model, Problem
from dcm.znn.step_system import ROUNDING_TOLERANCE, ModelState, StepSystem

_EVALUATION_ERROR = 16 * EPSILON
"""The difference between two machines in an entry of F, relative to the magnitude M."""


def _list_shifts(magnitudes: FloatArray) -> list[FloatArray]:
    """Return changes of F by its rounding error, in both directions, with equal and with random signs."""
    errors = _EVALUATION_ERROR * magnitudes
    mixed_errors = errors * np.sign(np.random.default_rng(0).random(errors.shape) - 0.5)
    return [errors, -errors, mixed_errors, -mixed_errors]


def _shift_integral(integral: FloatArray | None, shift: FloatArray | None) -> FloatArray | None:
    return integral if integral is None or shift is None else integral + shift


class Linearization(NamedTuple):
    """F, J = ∂F/∂X and dF = ∂F/∂t at one point and time. F and dF are columns. Callers do not modify them."""

    F: FloatArray
    J: FloatArray
    dF: FloatArray


class NonlinearProblem(Problem):
    """X is a column. A subclass caches `linearize`, which several groups call with the same arguments."""

    @abstractmethod
    def linearize(self, index: int, X: FloatArray) -> Linearization: ...

    @abstractmethod
    def extrapolate(
        self, index: int, Y: FloatArray, weights: ExtrapolationWeights
    ) -> tuple[FloatArray, FloatArray]:
        """Return estimates of J and F at Y and sample `index` + 1, from the samples up to `index`."""

    @abstractmethod
    def compute_magnitude(self, index: int, X: FloatArray) -> float:
        """Return M: the rounding error of F, and of the b of a step from X, is a few epsilon times M."""

    def compute_row_magnitudes(self, index: int, X: FloatArray) -> FloatArray:
        """Return a column with the norm M, and each row's share of it."""
        return np.full(
            self.residual_shape, self.compute_magnitude(index, X) / math.sqrt(self.residual_shape[0])
        )

    def build_system(self, task: StepTask) -> BoundedSystem:
        return BoundedSystem(task.J, task.r, task)

    @override
    def evaluate(self, index: int, X: FloatArray) -> FloatArray:
        return self.linearize(index, X).F

    @override
    def bound_residual_rounding(self, index: int, X: FloatArray) -> float:
        F, J, _ = self.linearize(index, X)
        scale = compute_norm(J) * compute_norm(X) + self.compute_magnitude(index, X) + compute_norm(F)
        return ROUNDING_TOLERANCE * scale

    @override
    def bound_error_rounding(self, index: int, X: FloatArray, error: float) -> tuple[float, float]:
        return self.bound_residual_rounding(index, X), 0.0

    @override
    def create_system(
        self, model: Model, index: int, X: FloatArray, integral_state: IntegralState | None
    ) -> StepSystem:
        integral = self._complete_integral(index, integral_state) if integral_state else None
        box = self.get_step_box(X)
        build_iteration = partial(self._build_iteration, model, integral, index, X, box)
        count = model.iteration_count
        system = build_iteration(0, X) if count == 1 else IteratedSystem(build_iteration, count, X, box)
        if model.has_state:
            system.model_state = self._create_model_state(model, integral, index, X)
        return system

    def _create_model_state(
        self, model: Model, integral: FloatArray | None, index: int, X: FloatArray
    ) -> ModelState:
        """The state of an iterative model is that of its first iteration."""

        def compute_state(shift: FloatArray | None = None) -> FloatArray:
            equation = _LinearizedEquation(self, index, X, shift)
            return model.compute_state(equation, _shift_integral(integral, shift))

        def bound_error() -> float:
            state, shifts = compute_state(), _list_shifts(self.compute_row_magnitudes(index, X))
            changes = [np.zeros_like(state), *(abs(compute_state(shift) - state) for shift in shifts)]
            return compute_norm(np.fmax.reduce(changes)) + self.bound_residual_rounding(index, X)

        return ModelState(compute_state, bound_error)

    def _complete_integral(self, index: int, state: IntegralState) -> FloatArray:
        if state.candidate is None:
            return state.integral
        integral = state.integral + self.evaluate(index, state.candidate)
        return integral if np.isfinite(integral).all() else np.zeros_like(integral)

    def _build_iteration(
        self,
        model: Model,
        integral: FloatArray | None,
        index: int,
        X: FloatArray,
        box: Box | None,
        iteration: int,
        Y: FloatArray,
    ) -> BoundedSystem:
        compute_magnitudes = partial(self.compute_row_magnitudes, index, Y)

        def build_shifted_system(shift: FloatArray | None) -> BoundedSystem:
            equation = _LinearizedEquation(self, index, Y, shift)
            J, r = self._convert_output(model, equation, _shift_integral(integral, shift))
            if model.disturbance:
                r = r + model.disturbance(self.get_time(index)).real
            return self.build_system(
                StepTask(index, iteration, X, Y, J, r, box, compute_magnitudes, build_shifted_systems)
            )

        def build_shifted_systems() -> list[BoundedSystem]:
            shifts = [] if model.is_arithmetic else _list_shifts(compute_magnitudes())
            return list(map(build_shifted_system, shifts))

        return build_shifted_system(None)

    def _convert_output(
        self, model: Model, equation: _LinearizedEquation, integral: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """Run the model, and return its J and r."""
        output, J_shape = model.run(equation, integral), (self.residual_shape[0], self.shape[0])
        if isinstance(output, tuple):
            J, r = np.asarray(output[0]), np.asarray(output[1])
            if J.shape == J_shape and r.shape == self.residual_shape:
                return J, r
        elif np.shape(output) == self.shape:
            J = equation.get_sample(equation.index).P
            return J, J @ output
        raise InputError(
            f"the model {model.name} must return A and b of shapes {J_shape} and {self.residual_shape}, "
            f"or a step of shape {self.shape}"
        )


class _LinearizedEquation:
    """The LocalEquation with P = J, Q = J X − F, dP = 0 and dQ = −dF. `shift` is added to F."""

    def __init__(
        self, problem: NonlinearProblem, index: int, X: FloatArray, shift: FloatArray | None
    ) -> None:
        self.index, self.X = index, X
        self._problem, self._shift = problem, shift
        self._samples: dict[int, Sample] = {}

    def get_error(self) -> FloatArray:
        return self._apply_shift(self._problem.linearize(self.index, self.X).F)

    def get_sample(self, index: int) -> Sample:
        if index not in self._samples:
            F, J, dF = self._problem.linearize(index, self.X)
            Q = J @ self.X - self._apply_shift(F)
            self._samples[index] = Sample(self._problem.get_time(index), J, Q, np.zeros(J.shape), -dF)
        return self._samples[index]

    def predict_system(self, weights: ExtrapolationWeights) -> tuple[FloatArray, FloatArray]:
        J, F = self._problem.extrapolate(self.index, self.X, weights)
        return J, -self._apply_shift(F)

    def _apply_shift(self, F: FloatArray) -> FloatArray:
        return F if self._shift is None else F + self._shift
