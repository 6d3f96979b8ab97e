"""One group's model in one round: its output, and the bounds on that output's rounding error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation import Equation, compute_linear_residual
from dcm.znn.format_1 import Format1StepSystem
from dcm.znn.norms import compute_norm
from dcm.znn.problems.extrapolation import ExtrapolationWeights
from dcm.znn.problems.linear.activation_scale import bound_activation_scale, compute_activation_scale
from dcm.znn.problems.linear.disturbance_term import (
    bound_disturbance_errors,
    compute_disturbance_term,
)
from dcm.znn.problems.linear.model_errors import (
    SampleGetter,
    bound_model_error,
    measure_error_shift,
    measure_model_error,
)
from dcm.znn.problems.problem import IntegralState, Model
from dcm.znn.step_system import ModelErrors, ModelState, StepSystem


@dataclass(slots=True)
class _SampledEquation:
    """The LocalEquation of P X = Q. The error analysis passes samples of BoundedMatrix."""

    index: int
    X: FloatArray
    error: FloatArray
    get_sample: SampleGetter

    def get_error(self) -> FloatArray:
        return self.error

    def predict_system(self, weights: ExtrapolationWeights) -> tuple[FloatArray, FloatArray]:
        latest = self.get_sample(self.index)
        P, Q = 0 * latest.P, 0 * latest.Q
        for lag, (value_weight, rate_weight) in enumerate(zip(*weights, strict=True)):
            sample = self.get_sample(self.index - lag)
            P += value_weight * sample.P + rate_weight * sample.dP
            Q += value_weight * sample.Q + rate_weight * sample.dQ
        return P, -compute_linear_residual(P, Q, self.X)


class ModelEvaluation:
    """`error` is the round's E = P X − Q."""

    def __init__(
        self,
        model: Model,
        equation: Equation,
        round_number: int,
        X: FloatArray,
        error: FloatArray,
        integral_state: IntegralState | None,
    ) -> None:
        self._model, self._equation = model, equation
        self._round_number, self._X, self._error = round_number, X, error
        self._integral_state = integral_state
        self._disturbance = (
            model.disturbance(equation.get_sample(round_number).t) if model.disturbance else 0.0
        )
        self._activation_scale = (
            1.0 if model.has_linear_activation else compute_activation_scale(equation, round_number)
        )

    def build_system(self, noise: float) -> StepSystem:
        equation = self._equation
        _, P, Q, _, _ = equation.get_sample(self._round_number)
        output = self._model.run(*self._get_inputs(equation.get_sample, self._error), self._activation_scale)
        A, b = output if isinstance(output, tuple) else (P, output)
        if (A is not P and np.shape(A) != P.shape) or np.shape(b) != equation.shape:
            raise InputError(
                f"the model {self._model.name} must return A and b of shapes {P.shape} and {equation.shape}, "
                f"or a step of shape {equation.shape}"
            )
        b, step = (b, None) if isinstance(output, tuple) else (P @ b, b)
        if self._disturbance:
            offset = compute_disturbance_term(equation, self._round_number, self._disturbance)
            b, step = b + offset, None if step is None else step + np.linalg.solve(P, offset)
        if equation.stored_format == 1:
            return Format1StepSystem(A, b, self._X, compute_norm(Q), noise, step)
        if step is None and A is P and (scale := equation.preconditioner_scale):
            step = b / scale  # A is s I
        system = StepSystem(A, b, self._X, compute_norm(Q), noise, step, self._bound_errors)
        if self._model.has_state:
            system.model_state = ModelState(
                partial(self._compute_state, self._activation_scale, equation.get_sample),
                partial(self._propagate_errors, self._compute_state),
            )
        return system

    def _bound_errors(self, step: FloatArray) -> ModelErrors:
        model, equation, index = self._model, self._equation, self._round_number
        disturbance_error, weighted_error = bound_disturbance_errors(equation, index, self._disturbance)
        bound = self._propagate_errors(partial(self._compute_residual, step)) + disturbance_error
        if equation.preconditioner_scale is None or not (model.is_arithmetic and self._acts_linearly()):
            return ModelErrors(bound)
        # A is a multiple of I, and b is a linear combination of solutions, so both commute with the weight.
        weight = equation.compute_error_weight(index)
        compute_residual = partial(self._compute_residual, step, self._activation_scale)
        weighted_error += bound_model_error(compute_residual, equation, weight)
        return ModelErrors(bound, weight, weighted_error)

    def _propagate_errors(self, compute_value: Callable[..., Any]) -> float:
        """Bound the difference between two machines in `_compute_residual` or `_compute_state`."""
        model, equation = self._model, self._equation
        compute_scaled_value = partial(compute_value, self._activation_scale)
        if model.is_arithmetic:
            bound = bound_model_error(compute_scaled_value, equation)
        else:
            bound = measure_model_error(compute_scaled_value, equation)
            bound += measure_error_shift(
                partial(compute_scaled_value, equation.get_sample),
                bound_model_error(self._compute_error, equation),
            )
        if not model.has_linear_activation:
            scales = bound_activation_scale(equation, self._round_number)
            if scales[0] < 1:
                lower, upper = (compute_value(scale, equation.get_sample) for scale in scales)
                bound += compute_norm(upper - lower)
        return bound

    def _acts_linearly(self) -> bool:
        """Return whether a built-in activation is the identity around E on every machine."""
        if self._model.has_linear_activation:
            return True
        _, scale = bound_activation_scale(self._equation, self._round_number)
        magnitudes = scale * (np.abs(self._error) + self._equation.bound_sample_errors(self._round_number).Q)
        return np.array_equal(self._model.apply_activation(1.0, magnitudes), magnitudes)

    def _compute_error(self, get_sample: SampleGetter, shift: float = 0.0) -> FloatArray:
        _, P, Q, _, _ = get_sample(self._round_number)
        error = compute_linear_residual(P, Q, self._X)
        return error + shift if shift else error

    def _compute_residual(
        self, step: FloatArray, activation_scale: float, get_sample: SampleGetter, shift: float = 0.0
    ) -> Any:
        inputs = self._get_inputs(get_sample, self._compute_error(get_sample, shift))
        if isinstance(output := self._model.run(*inputs, activation_scale), tuple):
            return output[0] @ step - output[1]
        return get_sample(self._round_number).P @ (step - output)

    def _compute_state(
        self, activation_scale: float, get_sample: SampleGetter, shift: float = 0.0
    ) -> FloatArray:
        inputs = self._get_inputs(get_sample, self._compute_error(get_sample, shift))
        return self._model.compute_state(*inputs, activation_scale)

    def _get_inputs(
        self, get_sample: SampleGetter, error: FloatArray
    ) -> tuple[_SampledEquation, FloatArray | None]:
        """Return the model's equation and its integral."""
        integral = None
        if self._integral_state:
            integral, candidate = self._integral_state
            if candidate is not None:
                _, P, Q, _, _ = get_sample(self._round_number)
                integral = integral + compute_linear_residual(P, Q, candidate)
        return _SampledEquation(self._round_number, self._X, error, get_sample), integral
