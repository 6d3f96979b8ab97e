"""A group's linear system A θ = b for one round, and the tolerances on the residual of an honest step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from dcm.messages.serialization import pack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm, compute_norms

ROUNDING_TOLERANCE = 1e-13
"""Several hundred times machine epsilon: the relative rounding error of a solve and of a matrix product."""
NO_STEP = b""
"""The result for a system with a StepFailure. It is dropped, and unlike silence it causes no timeout."""
FALSE_ALARM_PROBABILITY = 1e-7
"""The probability that a worker's `noise` alone exceeds the noise allowance."""


@cache
def _compute_noise_quantile(entry_count: int) -> float:
    """Return the norm that `entry_count` standard normal values exceed with FALSE_ALARM_PROBABILITY."""
    from scipy.special import chdtri

    return math.sqrt(chdtri(entry_count, FALSE_ALARM_PROBABILITY))


class ModelErrors(NamedTuple):
    """Bounds on the difference in r = A θ − b between two machines: on ‖r‖, and on ‖`weight` r‖ if it is set.

    The rounding error of a preconditioned system is large only in the directions that the original P shrinks.
    With that P as the weight, the second bound keeps the tolerance tight in the other directions.
    """

    bound: float = 0.0
    weight: FloatArray | None = None
    weighted_bound: float = math.inf


class ModelState(NamedTuple):
    """The state that a model returns for the next round. Only aggregators and the audit compute it."""

    compute: Callable[[], FloatArray]
    bound_error: Callable[[], float]
    """Bounds the norm of its difference between two machines, as far as the model's inputs cause it."""


class StepFailure(Enum):
    """Why honest workers have no step."""

    UNDEFINED = "the system is not finite"
    INFEASIBLE = "the constraints are infeasible"
    MULTIPLIER_LIMIT = "a multiplier exceeds its limit"
    INDEFINITE = "the Hessian is not positive definite"
    UNSOLVED = "the system is singular or too ill-conditioned"


@dataclass(eq=False)
class StepSystem:
    A: FloatArray
    b: FloatArray
    X: FloatArray
    magnitude: float
    """‖Q‖: the scale of the terms that cancel in b."""
    noise: float
    """The standard deviation of the noise that each worker adds to each entry of b."""
    step: FloatArray | None = None
    """The step, if it needs no solve. If the model returned it, A is P and b is P times it."""
    bound_model_errors: Callable[[FloatArray], ModelErrors] | None = None
    """Takes the honest θ."""
    model_state: ModelState | None = None

    covers_model_error: ClassVar[bool] = True
    """False in format 1, where T therefore cannot decide whether two computations of a model agree."""
    iteration_count = 1

    def solve(self, error: FloatArray | None = None) -> FloatArray:
        """Return the step of a worker whose right-hand side is b + `error`."""
        if self.step is None:
            return np.linalg.solve(self.A, self.b if error is None else self.b + error)
        return self.step.copy() if error is None else self.step + np.linalg.solve(self.A, error)

    @cached_property
    def packed_step(self) -> bytes:
        """The serialized result of a worker without `noise`."""
        return pack_matrix(self.convert_to_result(self.solve()))

    def convert_to_result(self, step: FloatArray) -> FloatArray:
        """Return the matrix that a worker sends for `step`."""
        return step

    def iterate_systems(self, result: FloatArray) -> Iterator[tuple[StepSystem, FloatArray]]:
        """Yield each step of a worker's result, after the system that it must solve."""
        yield self, result

    def find_failure(self) -> StepFailure | None:
        """Return why a problem that is not linear has no step from X, if it has none."""
        return None

    def get_last_point(self) -> FloatArray:
        """Return the point from which an honest worker's last iteration starts."""
        return self.X

    def compute_residuals(self, steps: FloatArray) -> FloatArray:
        """Return the residual of a step, or of each of a stack. It is 0 for a solution."""
        return self.A @ steps - self.b

    def compute_shortfall(self, step: FloatArray) -> FloatArray:
        """Return J θ − r: the part of the model's request that bounds or damping leave unmet."""
        return self.compute_residuals(step)

    def bound_shortfall_rounding(self, step: FloatArray) -> float:
        """Bound the difference between two machines in each entry of `compute_shortfall(step)`."""
        return self.bound_rounding(step).bound

    def misses(self, steps: FloatArray) -> FloatArray:
        """Return the residual norm d for each of a stack of steps."""
        return compute_norms(self.compute_residuals(steps))

    def compute_rounding_bounds(self, steps: FloatArray) -> FloatArray:
        """Return T for each of a stack of steps. It does not depend on them, so no step can widen it."""
        return np.full(len(steps), self.rounding_bounds.bound)

    def compute_acceptance_bound(self, step: FloatArray) -> float:
        """Return T + N: the group's aggregator accepts `step` if its residual norm is at most that."""
        bound = min(self.compute_rounding_bounds(step[None])[0], self.rounding_bounds.weighted_bound)
        return float(bound + self.noise_allowance)

    @cached_property
    def noise_allowance(self) -> float:
        """N, the residual norm that is attributable to `noise`."""
        return self.noise * _compute_noise_quantile(self.b.size) if self.noise else 0.0

    @cached_property
    def min_rounding_bound(self) -> float:
        """The terms of T that need no solve and no error analysis: 1e-13 (‖A‖‖X‖ + ‖Q‖ + ‖b‖)."""
        return ROUNDING_TOLERANCE * (
            compute_norm(self.A) * compute_norm(self.X) + self.magnitude + compute_norm(self.b)
        )

    @cached_property
    def rounding_bounds(self) -> ModelErrors:
        """T and its weighted counterpart: the errors of the model, plus those of the solve."""
        try:
            return self.bound_rounding(self.solve())
        except np.linalg.LinAlgError:  # honest workers send no step
            return ModelErrors(self.min_rounding_bound)

    def bound_rounding(self, step: FloatArray) -> ModelErrors:
        """Return `rounding_bounds`, given the honest step."""
        noise_norm = self.noise_allowance * compute_norm(np.linalg.inv(self.A)) if self.noise else 0.0
        solve_error = ROUNDING_TOLERANCE * compute_norm(self.A) * (compute_norm(step) + noise_norm)
        own_error = self.min_rounding_bound + solve_error
        errors = self.bound_model_errors(step) if self.bound_model_errors else ModelErrors()
        return ModelErrors(own_error + errors.bound, errors.weight, own_error + errors.weighted_bound)
