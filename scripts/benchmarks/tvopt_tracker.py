"""Tracks the optimum of `zhang` or `qp` with tvopt, in its own environment. Reads and writes JSON.

Each extrapolated problem is solved to rounding error, with the best constant step size. tvopt cannot
extrapolate a constraint, so this script does that for it, and projects onto the result exactly.
"""

import json
import math
import sys
from typing import Any

import numpy as np
from tvopt import costs, prediction, sets, solvers

BOUND = 1.3
STOPPING_RULE = {"num_iter": 200, "tol": 1e-15}


class ZhangCost(costs.Cost):  # type: ignore[misc]
    def gradient(self, x: Any, t: float) -> Any:
        x1, x2 = x.ravel().tolist()
        difference = x2 - x1 * math.tanh(t)
        return np.array([[x1 - math.exp(math.cos(t)) - difference * math.tanh(t)], [difference]])


class QuadraticCost(costs.Cost):  # type: ignore[misc]
    def gradient(self, x: Any, t: float) -> Any:
        (x1, x2), sin, cos = x.ravel().tolist(), math.sin(t), math.cos(t)
        return np.array(
            [
                [(1 + sin / 4) * x1 + x2 * cos / 2 + math.sin(3 * t)],
                [(1 + cos / 4) * x2 + x1 * cos / 2 + math.cos(3 * t)],
            ]
        )


class Segment(sets.Set):  # type: ignore[misc]
    """The points with a1·x1 + a2·x2 = b within the bounds."""

    def __init__(self, a1: float, a2: float, b: float) -> None:
        super().__init__(2, 1)
        norm = math.hypot(a1, a2)
        self._point, self._direction = np.array([[a1], [a2]]) * b / norm**2, np.array([[a2], [-a1]]) / norm
        with np.errstate(divide="ignore"):
            ends = np.sort([(bound - self._point) / self._direction for bound in (-BOUND, BOUND)], axis=0)
        self._range = ends[0].max(), ends[1].min()

    def projection(self, x: Any) -> Any:
        return self._point + self._direction * np.clip(self._direction.T @ (x - self._point), *self._range)


def track_optimum(case: str, order: int, period: float, round_count: int) -> list[list[float]]:
    cost_class = ZhangCost if case == "zhang" else QuadraticCost
    cost = prediction.ExtrapolationPrediction(cost_class(sets.R(2, 1), sets.T(period, t_max=1e3)), order)
    x, trajectory = np.zeros((2, 1)), []
    for index in range(round_count):
        cost.update(index * period)
        if case == "zhang":
            x = solvers.gradient({"f": cost}, 2 / 3, x_0=x, **STOPPING_RULE)
        else:
            t = period * (index - np.arange(order if index >= order else 1))
            weights = cost.coeffs if index >= order else [1]
            segment = Segment(*(np.array([np.sin(4 * t), np.cos(4 * t), np.cos(2 * t)]) @ weights))
            x = solvers.fbs({"f": cost, "g": costs.Indicator(segment)}, 1.0, x_0=x, **STOPPING_RULE)
        trajectory.append(x.ravel().tolist())
    return trajectory


if __name__ == "__main__":
    job = json.load(sys.stdin)
    trajectories = [
        track_optimum(job["case"], order, job["period"], job["rounds"]) for order in job["orders"]
    ]
    json.dump(trajectories, sys.stdout)
