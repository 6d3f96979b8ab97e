"""A group's model and activation, bound to their parameters."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np

from dcm import registry
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.bounded_matrix import BoundedMatrix
from dcm.znn.problems.extrapolation import Intervals
from dcm.znn.problems.problem import LocalEquation, ModelOutput, Problem
from dcm.znn.rules.activations import linear
from dcm.znn.rules.models import MAX_ITERATIONS, MAX_SOLUTIONS, ModelContext
from dcm.znn.rules.output_check import reject_complex_output
from dcm.znn.settings import GroupSettings

_MAX_STATE_MATRICES = 8
"""A state may have as many entries as this number of copies of both P and X."""


class BoundModel:
    """The `problem.Model` of a group."""

    def __init__(self, settings: GroupSettings, problem: Problem) -> None:
        rule = registry.model[settings.model]
        self.name = settings.model
        self.has_integral = bool(rule.traits.get("integral"))
        self.has_state = bool(rule.traits.get("state"))
        self.max_state_entries = _MAX_STATE_MATRICES * (
            problem.residual_shape[0] * problem.shape[0] + problem.initial.size
        )
        self.solution_count = rule.traits.get("solutions", 0)
        if type(self.solution_count) is not int or not 0 <= self.solution_count <= MAX_SOLUTIONS:
            raise InputError(
                f"the model {self.name} has solutions={self.solution_count!r:.60}: "
                f"it must be an integer from 1 to {MAX_SOLUTIONS}"
            )
        self.disturbance = problem.disturbance
        self._intervals: Intervals | None = None
        self._solutions: Sequence[FloatArray] = ()
        self._state: FloatArray | None = None
        self.is_arithmetic = all(rule.traits.get("arithmetic") for rule in settings.get_rules())
        self.has_linear_activation = settings.activation in (None, "linear")
        self.iteration_count = 1
        if rule.traits.get("iterative") and not problem.is_linear:  # one Newton step solves a linear system
            self.iteration_count = settings.get_rule_arguments(rule).get("iterations", 0)
            if type(self.iteration_count) is not int or not 1 <= self.iteration_count <= MAX_ITERATIONS:
                raise InputError(
                    f"the model {self.name} is iterative, so it needs the parameter iterations, "
                    f"an integer from 1 to {MAX_ITERATIONS}"
                )
        self._validates_output = problem.stored_format != 1 and not self.is_arithmetic
        self._function = settings.bind_rule(rule)
        self._period = settings.assumed_period or problem.period
        self._has_exact_derivatives = problem.has_exact_derivatives
        self._activation_name = settings.activation or "linear"
        self._activation: Callable[[FloatArray], FloatArray] = settings.bind_rule(
            registry.activation[self._activation_name]
        )

    def bind_memory(self, solutions: Sequence[FloatArray], state: FloatArray | None) -> Self:
        """Return the model of one round. `solutions` are the agreed ones, newest first."""
        if not (self.solution_count or self.has_state):
            return self
        model = copy(self)
        model._solutions, model._state = solutions[: self.solution_count], state
        return model

    def bind_intervals(self, intervals: Intervals) -> Self:
        """Return the model for a round of a stream, whose samples need not be one period apart."""
        model = copy(self)
        model._intervals = intervals
        return model

    def run(
        self, equation: LocalEquation, integral: FloatArray | None, activation_scale: float = 1.0
    ) -> ModelOutput:
        output: ModelOutput = self._call_function(equation, integral, activation_scale)
        if self.has_state:
            output = self._split_state(output)[0]
        if self._validates_output:
            self._validate_output(output)
        return output

    def compute_state(
        self, equation: LocalEquation, integral: FloatArray | None, activation_scale: float = 1.0
    ) -> FloatArray:
        state: FloatArray = self._split_state(self._call_function(equation, integral, activation_scale))[1]
        return state

    def apply_activation(self, scale: float, error: FloatArray) -> FloatArray:
        """Reject a NaN output, which would silence the group's honest workers without an explanation."""
        output = self._activation(error if scale == 1 else scale * error)
        if self._validates_output:
            reject_complex_output(f"the activation {self._activation_name}", output)
        if not isinstance(output, BoundedMatrix) and (
            np.shape(output) != error.shape or (np.isnan(output).any() and np.isfinite(error).all())
        ):
            raise InputError(
                f"the activation {self._activation_name} must return a matrix of shape {error.shape}, "
                "without NaN"
            )
        return output if scale == 1 else (1 / scale) * output

    def _call_function(
        self, equation: LocalEquation, integral: FloatArray | None, activation_scale: float
    ) -> Any:
        activate = linear if self.has_linear_activation else partial(self.apply_activation, activation_scale)
        return self._function(
            ModelContext(
                equation,
                self._period,
                activate,
                integral,
                self._has_exact_derivatives,
                self._solutions,
                self._state,
                self._intervals,
            )
        )

    def _validate_output(self, output: Any) -> None:
        """The problem checks the shapes."""
        if isinstance(output, list) and len(output) == 2 and np.ndim(output[0]) == 2:
            raise InputError(f"the model {self.name} returned a list: return the tuple (A, b)")
        matrices = output if isinstance(output, tuple) else (output,)
        if isinstance(output, tuple) and len(output) != 2:
            raise InputError(
                f"the model {self.name} returned {len(output)} values: return (A, b) or a step, "
                "or register it with state=True to return a state too"
            )
        reject_complex_output(f"the model {self.name}", *matrices)

    def _split_state(self, output: Any) -> tuple[ModelOutput, Any]:
        """A state of BoundedMatrix comes from the error analysis."""
        if isinstance(output, tuple) and len(output) in (2, 3):
            state = output[-1]
            is_matrix = isinstance(state, np.ndarray) and state.ndim == 2 and state.dtype == np.float64
            if (is_matrix and 0 < state.size <= self.max_state_entries) or isinstance(state, BoundedMatrix):
                return output[:2] if len(output) == 3 else output[0], state
        raise InputError(
            f"the model {self.name} has state=True, so it must return (A, b, state) or (step, state), where "
            f"state is a 2-dimensional float64 array with 1 to {self.max_state_entries} entries"
        )
