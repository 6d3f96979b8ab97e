"""Nonlinear equations, constrained optima and robot paths, with the mean errors of a numpy prototype.

The prototype shares no code with dcm. `guo`, `zhang` and `qp` are examples from the ZNN literature.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import dcm
from dcm.numerics.array_types import FloatArray

PERIOD = 0.01
MODELS = ("znn1", "znn2", "znn3", "znn4", "znn5")
ROUNDING_LEVEL = 1e-11
"""A smaller reference error depends on rounding, so it is only an upper bound, with a factor of 2."""


class Case(NamedTuple):
    equation: Mapping[str, Any]
    reference_errors: Mapping[str, float]
    """By model. `all` is one group for each of MODELS, with least-squares weights."""
    compute_truth: Callable[[FloatArray], FloatArray] | None = None
    """Takes a vector of times, and returns one row for each variable. None for a robot."""

    def build_scenario(self, model: str, **overrides: Any) -> dcm.Scenario:
        """`overrides` are dotted keys. By default the run is unsigned, with one worker in each group."""
        table = {
            "kind": "znn",
            "signature": "none",
            "ledger": "none",
            "rounds": 1000 if self.compute_truth else 400,
            "period": PERIOD,
            "equation": self.equation,
            "groups": [{"model": name, "workers": 1} for name in (MODELS if model == "all" else [model])],
            "aggregation": {"screen": "verify", "weights": "least-squares"},
        }
        return dcm.load(table, overrides)

    def compute_mean_error(self, solutions: FloatArray, errors: FloatArray | None = None) -> float:
        """Return the mean distance from the truth from round 50, or of a robot's `errors` from round 10."""
        if self.compute_truth is None:
            assert errors is not None
            return float(errors[10:].mean())
        truth = self.compute_truth(PERIOD * np.arange(1, len(solutions) + 1, dtype=np.float64)).T
        return float(np.linalg.norm(solutions[:, : truth.shape[1]] - truth, axis=1)[50:].mean())

    def matches_reference(self, model: str, error: float) -> bool:
        reference = self.reference_errors[model]
        return error <= 2 * reference if reference < ROUNDING_LEVEL else abs(error / reference - 1) <= 0.05


def _solve_guo(t: FloatArray) -> FloatArray:
    return np.array([np.exp(1 / (t + 1)), np.sin(t), 2 - np.exp(2 / (t + 1)) + np.sin(t) ** 2, t - 2])


def _solve_qp(t: FloatArray) -> FloatArray:
    """Minimize along the line of the equality, within the part of it that the bounds leave."""
    normal = np.array([np.sin(4 * t), np.cos(4 * t)])
    point, direction = np.cos(2 * t) * normal, np.array([normal[1], -normal[0]])
    hessian = np.array([[1 + np.sin(t) / 4, np.cos(t) / 2], [np.cos(t) / 2, 1 + np.cos(t) / 4]])
    gradient = (hessian * point).sum(axis=1) + np.array([np.sin(3 * t), np.cos(3 * t)])
    distance = -(direction * gradient).sum(axis=0) / np.einsum("it,ijt,jt->t", direction, hessian, direction)
    lower, upper = np.sort([(-1.3 - point) / direction, (1.3 - point) / direction], axis=0)
    return np.asarray(point + direction * distance.clip(lower.max(axis=0), upper.min(axis=0)))


def _solve_disc(t: FloatArray) -> FloatArray:
    centre = np.array([1.5 * np.cos(t), 0.5 * np.sin(t)])
    return np.asarray(centre / np.maximum(1, np.hypot(*centre)))


def _create_equation_case(
    errors: tuple[float, ...], compute_truth: Callable[[FloatArray], FloatArray], **equation: Any
) -> Case:
    equation = {"form": "minimize", "variables": ["x1", "x2"], **equation}
    return Case(
        equation, dict(zip(("znn1", "znn3", "znn4", "znn5", "all"), errors, strict=True)), compute_truth
    )


EQUATION_CASES = {
    "guo": _create_equation_case(
        (8.75e-5, 1.53e-2, 1.63e-4, 5.7e-13, 2.4e-13),
        _solve_guo,
        form="nonlinear",
        variables=["x1", "x2", "x3", "x4"],
        F=[
            "log(x1) - 1/(t+1)",
            "x1*x2 - sin(t)*exp(1/(t+1))",
            "x1^2 - x2*sin(t) + x3 - 2",
            "x1^2 - x2^2 + x3 + x4 - t",
        ],
        initial=[1, 1, 1, 1],
    ),
    "zhang": _create_equation_case(
        (6.49e-5, 9.64e-3, 1.29e-4, 2.0e-12, 4.6e-13),
        lambda t: np.exp(np.cos(t)) * np.array([np.ones_like(t), np.tanh(t)]),
        objective="((x1 - exp(cos(t)))^2 + (x2 - x1*tanh(t))^2)/2",
    ),
    "qp": _create_equation_case(
        (1.51e-3, 4.16e-2, 1.53e-3, 1.48e-10, 1.24e-10),
        _solve_qp,
        objective="((1 + sin(t)/4)*x1^2 + x1*x2*cos(t) + (1 + cos(t)/4)*x2^2)/2 + x1*sin(3*t) + x2*cos(3*t)",
        equalities=["x1*sin(4*t) + x2*cos(4*t) - cos(2*t)"],
        lower=[-1.3, -1.3],
        upper=[1.3, 1.3],
    ),
    "disc": _create_equation_case(
        (2.96e-5, 8.45e-3, 3.01e-5, 1.6e-14, 2.0e-14),
        _solve_disc,
        objective="((x1 - 1.5*cos(t))^2 + (x2 - 0.5*sin(t))^2)/2",
        inequalities=["x1^2 + x2^2 - 1"],
    ),
}

_PANDA = {"urdf": "panda", "initial": [0, -0.3, 0, -2.2, 0, 2, 0.8]}
_FACING_PANDA = {**_PANDA, "base": [1, 0, 0, 0, 0, math.pi]}
_UR5 = {"urdf": "ur5", "initial": [0, -1.2, 1.6, -0.45, 0.3, 0]}
_IIWA = {"urdf": "iiwa", "initial": [0, 0.5, 0, -1.4, 0, 1.2, 0]}
_SLOW = {"velocity": [0.6] * 7}


def _create_arm_case(errors: tuple[float, ...], *arms: Mapping[str, Any], **target: Any) -> Case:
    loop = {
        "position": ["0.1*(cos(s) - 1)", "0.15*sin(s)", "0.05*sin(2*s)"],
        "rpy": ["0.3*sin(s)", 0, "0.4*(1 - cos(s))"],
    }
    equation = {"form": "robot", "relative": True, "define": {"s": "pi*t/2 - sin(pi*t/2)"}, "arms": arms}
    equation |= {"position": [0, 0, 0], "rpy": [0, 0, 0], **(target or loop)}
    return Case(equation, dict(zip(("znn1", "znn5", "all"), errors, strict=True)))


ARM_CASES = {
    "loop": _create_arm_case((9.30e-5, 5.94e-11, 5.39e-11), _PANDA),
    "position": _create_arm_case(
        (9.00e-5, 5.94e-11, 5.39e-11),
        {**_PANDA, "upper": [0.05, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973]},
    ),
    "velocity": _create_arm_case((2.92e-2, 3.10e-2, 2.99e-2), _IIWA | _SLOW),
    "singular": _create_arm_case((1.71e-5, 5.6e-12, 2.8e-12), _UR5, rpy=[0, 0, "0.12*(1 - cos(s))"]),
    "wrist": _create_arm_case((3.68e-3, 4.27e-3, 4.34e-3), _UR5, rpy=[0, 0, "0.2*(1 - cos(s))"]),
    "reach": _create_arm_case((3.25e-2, 3.34e-2, 3.33e-2), _IIWA, position=["0.15*(1 - cos(s))", 0, 0]),
    "pair": _create_arm_case((1.11e-4, 5.94e-11, 5.40e-11), _PANDA, _FACING_PANDA),
    "slow-pair": _create_arm_case((5.16e-2, 5.32e-2, 5.33e-2), _PANDA, _FACING_PANDA | _SLOW),
}


def compute_run_error(case: Case, result: dcm.Result) -> float:
    return case.compute_mean_error(result.solution[:, :, 0], result.error)
