"""The bounded system of a robot step: damped normal equations, with a posture term in the null space."""

import math
from functools import lru_cache
from typing import override

import numpy as np
from eigenpy import DecompositionOptions, HhJacobiSVD, PartialPivLU

from dcm.numerics.array_types import FloatArray
from dcm.znn.norms import compute_norm
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.robot.settings import RobotSettings

_MIN_RELATIVE_DAMPING = 1e-10
"""With a smaller λ / ‖A‖, daqp takes A for singular. The default settings stay above it."""
_MAX_EIGEN_JOINT_COUNT = 14
"""Up to this size, Eigen, which Pinocchio loads, is faster than numpy.linalg with its call overhead."""


class DampedLeastSquares:
    def __init__(self, settings: RobotSettings, initial: FloatArray) -> None:
        self._settings, self._initial = settings, initial
        self._system_type = _EigenSystem if len(initial) <= _MAX_EIGEN_JOINT_COUNT else BoundedSystem
        identity = np.eye(len(initial))
        self._get_damping_matrix = lru_cache(1)(lambda damping: damping * identity)
        self._get_posture_step = lru_cache(2)(self._compute_posture_step)

    def build_system(self, task: StepTask, error_norm: float) -> BoundedSystem:
        """A = JᵀJ + λI and b = Jᵀr + λ·posture_gain·N (initial − X), with λ growing with `error_norm`."""
        settings, J = self._settings, np.asarray(task.J, np.float64)
        A, b = J.T.dot(J), J.T.dot(task.r)
        min_damping = _MIN_RELATIVE_DAMPING * compute_norm(A)
        damping = max(settings.damping + settings.error_damping * error_norm, min_damping)
        A += self._get_damping_matrix(damping)
        # If A is not finite, there is no step, and the SVD of J can fail.
        if task.iteration == 0 and settings.posture_gain and min_damping < math.inf:
            b += damping * self._get_posture_step(J.tobytes(), task.X.tobytes())
        return self._system_type(A, b, task)

    def _compute_posture_step(self, J_bytes: bytes, X_bytes: bytes) -> FloatArray:
        """Return posture_gain·N (initial − X). Normal equations lose more digits than `verify` allows."""
        offset = self._settings.posture_gain * (self._initial - np.frombuffer(X_bytes)[:, None])
        singular_values, V = _compute_svd(np.frombuffer(J_bytes).reshape(-1, len(offset)))
        squares = (singular_values * singular_values).reshape(-1, 1)
        return np.asarray(offset - V.dot(squares / (squares + self._settings.damping) * V.T.dot(offset)))


class _EigenSystem(BoundedSystem):
    @override
    def solve_without_bounds(self) -> FloatArray:
        step: FloatArray = PartialPivLU(self.A).solve(self.b)
        return step.reshape(-1, 1)


def _compute_svd(J: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the singular values and V of the thin decomposition J = U S Vᵀ."""
    if J.shape[1] > _MAX_EIGEN_JOINT_COUNT:
        V, singular_values, _ = np.linalg.svd(J.T, full_matrices=False)  # faster than for the wide J
        return singular_values, V
    svd = HhJacobiSVD(J, DecompositionOptions.ComputeThinV)
    return svd.singularValues().copy(), svd.matrixV().copy()  # views would refer to the memory of `svd`
