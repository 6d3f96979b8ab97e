"""The error bound of the screen `trust-region`, computed from the equation alone, without dcm's numerics."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Matrix = NDArray[Any]
type System = Callable[[float], tuple[Matrix, Matrix]]
"""Returns P and Q at a time t."""

_DIFFERENCE_STEP = 1e-3
_RELATIVE_TOLERANCE = 1e-9
"""It covers the truncation error of the differences that give the derivative of the solution."""


class BoundChecker:
    """Checks the solutions of consecutive rounds from 0, each with `find_violation`.

    `is_preconditioned` says that P is not square or is ill-conditioned. X must then also be within the bound
    for P = I. `compute_reference` replaces the exact R at a time t, for recorded samples.
    """

    def __init__(
        self,
        system: System,
        period: float,
        radius: float = 1.5,
        *,
        is_preconditioned: bool = False,
        compute_reference: Callable[[float], Matrix] | None = None,
    ) -> None:
        self._system, self._period, self._radius = system, period, radius
        self._is_preconditioned = is_preconditioned
        self._compute_reference = compute_reference or self._compute_exact_reference
        self._round_number = 0
        self._reference_errors = deque[list[float]](maxlen=8)
        self.max_bound_fraction = 0.0
        """The largest ratio of an error to its bound after round 0, in which the two are equal."""

    def find_violation(self, X: Matrix) -> str | None:
        round_number, t = self._round_number, self._round_number * self._period
        reference, next_solution = self._compute_reference(t), self._solve(t + self._period)
        norm_matrices = [(self._system(t)[0], self._system(t + self._period)[0])]
        if self._is_preconditioned:
            norm_matrices.append((np.eye(len(X)), np.eye(len(X))))
        errors = [float(np.linalg.norm(next_P @ (reference - next_solution))) for _, next_P in norm_matrices]
        for index, (P, next_P) in enumerate(norm_matrices):
            radius = self._radius * max((earlier[index] for earlier in self._reference_errors), default=0.0)
            slack = _RELATIVE_TOLERANCE * (1 + self._radius) * np.linalg.norm(P) * np.linalg.norm(reference)
            if not (distance := np.linalg.norm(P @ (X - reference))) <= radius + slack:
                return f"X of round {round_number} is {distance:.6g} from R, and the radius is {radius:.6g}"
            if P.shape[0] < P.shape[1]:  # the null space of a wide P rotates, so only P = I has a bound
                continue
            bound = errors[index] + radius * np.linalg.norm(next_P @ np.linalg.pinv(P), 2)
            if not (error := np.linalg.norm(next_P @ (X - next_solution))) <= bound + slack:
                return f"round {round_number} has the error {error:.6g}, and the bound is {bound:.6g}"
            if radius:
                self.max_bound_fraction = max(self.max_bound_fraction, float(error / bound))
        self._reference_errors.append(errors)
        self._round_number += 1
        return None

    def _solve(self, t: float) -> Matrix:
        return np.linalg.lstsq(*self._system(t))[0]

    def _compute_exact_reference(self, t: float) -> Matrix:
        near, far = (
            self._solve(t + step) - self._solve(t - step) for step in (_DIFFERENCE_STEP, 2 * _DIFFERENCE_STEP)
        )
        rate: Matrix = (8 * near - far) / (12 * _DIFFERENCE_STEP)
        return self._solve(t) + self._period * rate


def evaluate_paper_system(t: float) -> tuple[Matrix, Matrix]:
    """Return P and Q of the scenario `paper`."""
    P = [[3 + np.sin(2 * t), np.cos(2 * t)], [-np.cos(t), 3 + np.sin(t)]]
    Q = [[np.sin(3 * t), np.cos(2 * t)], [2 * np.cos(t), np.sin(2 * t) + 1]]
    return np.array(P), np.array(Q)
