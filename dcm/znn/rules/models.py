"""Models: `model(now, *, parameters) -> (A, b)`. A worker solves A θ = b; a verifier only multiplies.

A model may return its step θ instead. A verifier then computes that step again.

Traits: `activation` is the default activation of a model that applies one; `integral=True` enables
`now.integral`; `order` is the order of the steady-state error in the period; `arithmetic=True` declares
that the model uses only the operations of `BoundedMatrix`, which then bound its rounding error;
`iterative=True` repeats the model from X + θ, `iterations` times in a round, if the problem is not linear;
`solutions=N` enables `now.solutions`; `state=True` enables `now.state`, and the model then returns its next
state as an additional last value.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.registry import model
from dcm.znn.equation import Sample
from dcm.znn.problems.extrapolation import MAX_SAMPLE_COUNT, Intervals, compute_extrapolation_weights
from dcm.znn.problems.problem import LocalEquation

MAX_ITERATIONS = 16
MAX_SOLUTIONS = 16

Gain = Annotated[float, Field(ge=0, le=1e6)]


class ModelContext:
    """The inputs of a model in round k. None of them depends on a time after t = k·τ.

    A problem that is not linear appears as its linearization at X: P = J, Q = J X − F, dP = 0, dQ = −∂F/∂t.
    """

    def __init__(
        self,
        equation: LocalEquation,
        period: float,
        activate: Callable[[FloatArray], FloatArray],
        integral: FloatArray | None,
        exact_rates: bool,
        solutions: Sequence[FloatArray] = (),
        state: FloatArray | None = None,
        intervals: Intervals | None = None,
    ) -> None:
        self._equation, self._integral, self._solutions = equation, integral, solutions
        self._intervals = intervals
        self.round: int = equation.index
        self.X: FloatArray = equation.X
        self.state = state
        """The read-only matrix that the model returned in its group's last round with a step, or None."""
        self.period = period
        """τ, as the group assumes it."""
        self.activate = activate
        self.exact_rates = exact_rates
        """False if dP and dQ are finite differences of recorded samples."""

    @property
    def P(self) -> FloatArray:
        return self._equation.get_sample(self.round).P

    @property
    def Q(self) -> FloatArray:
        return self._equation.get_sample(self.round).Q

    @property
    def dP(self) -> FloatArray:
        return self._equation.get_sample(self.round).dP

    @property
    def dQ(self) -> FloatArray:
        return self._equation.get_sample(self.round).dQ

    @property
    def E(self) -> FloatArray:
        """F(X), which is P X − Q."""
        return self._equation.get_error()

    @property
    def integral(self) -> FloatArray:
        """S, the sum of the group's own residuals. Summing E would cause windup while its weight is low."""
        if self._integral is None:
            raise AttributeError("a model that uses now.integral must be registered with integral=True")
        return self._integral

    @property
    def solutions(self) -> Sequence[FloatArray]:
        """The agreed solutions of rounds k, k − 1, ..., up to the number that the model declares."""
        if not self._solutions:
            raise AttributeError("a model that uses now.solutions must be registered with solutions=N")
        return self._solutions

    def history(self, count: int) -> list[Sample]:
        """Return up to `count` of the most recent samples, newest first."""
        earlier_count = self.round if self._intervals is None else len(self._intervals)
        return [self._equation.get_sample(self.round - lag) for lag in range(min(count, earlier_count + 1))]

    def predict_system(self, sample_count: int) -> tuple[FloatArray, FloatArray]:
        """Return the Newton system of the next sample, extrapolated from `sample_count` samples."""
        if not 1 <= sample_count <= MAX_SAMPLE_COUNT:
            raise InputError(
                f"predict_system takes a sample_count from 1 to {MAX_SAMPLE_COUNT}, not {sample_count}"
            )
        weights = compute_extrapolation_weights(
            self.round, sample_count, self.period, self.exact_rates, self._intervals
        )
        return self._equation.predict_system(weights)


def _build_euler_system(now: ModelContext, gain: float) -> tuple[FloatArray, FloatArray]:
    """The Euler step for Ė = −γ F(E), with `gain` h = γτ: equation 5 of the paper."""
    (sample,) = now.history(1)
    return sample.P, now.period * (sample.dQ - sample.dP @ now.X) - gain * now.activate(now.E)


@model(activation="linear", order=2, arithmetic=True)
def znn1(now: ModelContext, *, gain: Gain = 1.0) -> tuple[FloatArray, FloatArray]:
    """The conventional zeroing neural network."""
    return _build_euler_system(now, gain)


@model(activation="clip", order=2, arithmetic=True)
def znn2(now: ModelContext, *, gain: Gain = 0.5) -> tuple[FloatArray, FloatArray]:
    """The zeroing neural network with a bounded activation."""
    return _build_euler_system(now, gain)


@model(activation="linear", order=1, arithmetic=True)
def znn3(now: ModelContext, *, gain: Gain = 1.0) -> tuple[FloatArray, FloatArray]:
    """Newton-Raphson iteration, which treats P and Q as constant."""
    return now.P, -gain * now.activate(now.E)


@model(activation="linear", integral=True, order=2, arithmetic=True)
def znn4(now: ModelContext, *, gain: Gain = 1.0, integral_gain: Gain = 1.0) -> tuple[FloatArray, FloatArray]:
    """Newton-Raphson iteration with integral feedback."""
    return now.P, -gain * now.activate(now.E) - integral_gain * now.integral


@model(order=6, arithmetic=True, iterative=True)
def znn5(
    now: ModelContext,
    *,
    iterations: Annotated[int, Field(ge=1, le=MAX_ITERATIONS)] = 3,
    sample_count: Annotated[int, Field(ge=1, le=MAX_SAMPLE_COUNT)] = 3,
) -> tuple[FloatArray, FloatArray]:
    """Newton's method on the equation extrapolated one period ahead.

    It interpolates `sample_count` values and their derivatives (Hermite), or twice as many values if
    derivatives are inexact.
    """
    return now.predict_system(sample_count)


@model(activation="linear", solutions=3, order=3, arithmetic=True)
def taylor(now: ModelContext, *, gain: Gain = 0.3) -> tuple[FloatArray, FloatArray]:
    """The four-point Taylor-Zhang formula, Ẋ ≈ (2 X[k+1] − 3 X[k] + 2 X[k−1] − X[k−2]) / 2τ.

    The first two rounds take Euler steps.
    """
    P, b = _build_euler_system(now, gain)
    if len(now.solutions) < 3:
        return P, b
    latest, previous, oldest = now.solutions
    return P, b + P @ (0.5 * ((latest - previous) - (previous - oldest)))


@model(activation="linear", integral=True, order=3, arithmetic=True)
def integral(
    now: ModelContext, *, gain: Gain = 1.0, integral_gain: Gain | None = None
) -> tuple[FloatArray, FloatArray]:
    """The Euler step for Ė = −γ F(E) − λ ∫E, with `integral_gain` λτ². It rejects a constant disturbance."""
    P, b = _build_euler_system(now, gain)
    return P, b - complete_integral_gains(gain, integral_gain)[0] * now.integral


@model(activation="linear", integral=True, state=True, order=4, arithmetic=True)
def double_integral(
    now: ModelContext,
    *,
    gain: Gain = 1.0,
    integral_gain: Gain | None = None,
    double_integral_gain: Gain | None = None,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The Euler step for Ė = −γ F(E) − λ ∫E − μ ∬E, with `double_integral_gain` μτ³. It rejects a ramp."""
    P, b = _build_euler_system(now, gain)
    first_gain, second_gain = complete_integral_gains(gain, integral_gain, double_integral_gain)
    second_integral = now.integral if now.state is None else now.state + now.integral
    return P, b - first_gain * now.integral - second_gain * second_integral, second_integral


def complete_integral_gains(gain: float, *integral_gains: float | None) -> list[float]:
    """Replace each None by its coefficient in (s + `gain` / n)ⁿ, the critically damped design formula."""
    order = len(integral_gains) + 1
    return [
        math.comb(order, power) * math.prod([gain / order] * power) if value is None else value
        for power, value in enumerate(integral_gains, 2)
    ]
