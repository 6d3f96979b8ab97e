"""The magnitude that an honest X of P X = Q can reach, against which divergence is measured."""

import math

import numpy as np

from dcm.znn.equation import Equation
from dcm.znn.problems.linear.rounding import bound_solution_rounding


def compute_sample_scale(equation: Equation, noise: float, index: int) -> float:
    """Return the largest entry of |X*| + τ |Ẋ*| + the noise of a step: what an honest X can reach."""
    _, P, Q, dP, dQ = equation.get_sample(index)
    inverse = np.linalg.inv(P)
    solution = inverse @ Q
    step = equation.period * inverse @ (dQ - dP @ solution)
    return float((abs(solution) + abs(step)).max() + noise * np.linalg.matrix_norm(inverse, ord=np.inf))


class SolutionScale:
    """The largest scale of the samples so far. It is evaluated lazily: a normal run solves one sample."""

    def __init__(self, equation: Equation, noise: float) -> None:
        self._equation, self._noise = equation, noise
        self._max_scale, self._max_index = 0.0, 0
        self._scanned_count = 0

    def is_below(self, limit: float, index: int) -> bool:
        """Return whether the scale of every sample up to `index` is below `limit`."""
        if index < max(self._max_index, self._scanned_count - 1):  # a node that lags shares this object
            return SolutionScale(self._equation, self._noise).is_below(limit, index)
        if self._max_scale < limit:
            self._add_sample(index)
        while self._max_scale < limit and self._scanned_count < index:
            self._add_sample(self._scanned_count)
            self._scanned_count += 1
        if self._max_scale >= limit:
            return False
        rounding_bound = bound_solution_rounding(self._equation, index)
        return rounding_bound < limit or not math.isfinite(rounding_bound)

    def _add_sample(self, index: int) -> None:
        if (scale := compute_sample_scale(self._equation, self._noise, index)) > self._max_scale:
            self._max_scale, self._max_index = scale, index
