"""All arms and the object that they hold: the pose errors e, and their weighting into F."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.nonlinear_problem import Linearization
from dcm.znn.problems.robot.arm import Arm
from dcm.znn.problems.robot.kinematics import (
    KinematicChain,
    Pose,
    compute_angular_velocity,
    compute_rotation_error,
    create_pose,
)
from dcm.znn.problems.robot.settings import RobotSettings

# The errors and their rates follow the columns of the Jacobian, so that one product weights all three.
ERROR_COLUMN, RATE_COLUMN = -2, -1


class TargetState(NamedTuple):
    position: FloatArray
    rotation: FloatArray
    velocities: tuple[FloatArray, FloatArray] | None
    """Linear and angular."""


class PoseErrors(NamedTuple):
    errors: FloatArray
    """One row for each arm: the error of the object pose that it implies."""
    linearization: Linearization


class Mechanism:
    """Without a target orientation, rotation errors are relative to the first arm, to keep the grasp."""

    def __init__(
        self, arms: Sequence[Arm], settings: RobotSettings, has_orientation: bool, first_signals: FloatArray
    ) -> None:
        """`first_signals` are those of the target's first sample."""
        self._chains = [KinematicChain(arm.chain, arm.base) for arm in arms]
        offsets = accumulate((len(arm.joints) for arm in arms), initial=0)
        self._joint_slices = [slice(*bounds) for bounds in pairwise(offsets)]
        self._row_slices = [
            (slice(start, start + 3), slice(start + 3, start + 6)) for start in range(0, 6 * len(arms), 6)
        ]
        self._has_orientation = has_orientation
        self.origin = np.zeros(3)
        """The point that the target's position is added to."""
        if settings.relative or len(arms) > 1:
            self._fix_grasps(arms, None if settings.relative else create_pose(first_signals))
        self.weighting = _build_weighting(len(arms), settings.grasp_weight, has_orientation)
        """W in F = W e."""

    def convert_signals(self, signals: FloatArray, rates: FloatArray | None = None) -> TargetState:
        """Without the `rates` of the target's signals, the errors' rates are 0."""
        position, rotation = create_pose(signals)
        velocities = None if rates is None else (rates[:3], compute_angular_velocity(signals[3:], rates[3:]))
        return TargetState(self.origin + position, rotation, velocities)

    def compute_system(self, X: FloatArray, target: TargetState) -> tuple[FloatArray, FloatArray]:
        """Return J and F."""
        _, weighted = self._tabulate_errors(X, target)
        return weighted[:, :ERROR_COLUMN], weighted[:, ERROR_COLUMN, None]

    def compute_errors(self, X: FloatArray, target: TargetState) -> PoseErrors:
        rows, weighted = self._tabulate_errors(X, target)
        weighted.flags.writeable = False
        linearization = Linearization(
            weighted[:, ERROR_COLUMN, None], weighted[:, :ERROR_COLUMN], weighted[:, RATE_COLUMN, None]
        )
        return PoseErrors(rows[:, ERROR_COLUMN].reshape(-1, 6), linearization)

    def _tabulate_errors(self, X: FloatArray, target: TargetState) -> tuple[FloatArray, FloatArray]:
        """Return [∂e/∂X, e, ∂e/∂t] with six rows for each arm, and the same table for F."""
        joint_positions, (position, reference, velocities) = X.ravel(), target
        # In column-major order, J and F are contiguous, so BLAS reads them without a copy.
        rows = np.zeros((6 * len(self._chains), len(joint_positions) + 2), order="F")
        for index, joints in enumerate(self._joint_slices):
            linear, angular = self._row_slices[index]
            pose, jacobian = self._chains[index].compute_pose(joint_positions[joints])
            rows[linear, ERROR_COLUMN], rows[linear, joints] = pose.position - position, jacobian[:3]
            if velocities:
                rows[linear, RATE_COLUMN] = -velocities[0]
            if not self._has_orientation and index == 0:
                reference, reference_jacobian = pose.rotation, jacobian[3:]
                continue
            rows[angular, ERROR_COLUMN], log_jacobian = compute_rotation_error(pose.rotation, reference)
            rows[angular, joints] = log_jacobian.T.dot(jacobian[3:])
            if not self._has_orientation:
                rows[angular, self._joint_slices[0]] = -log_jacobian @ reference_jacobian
            elif velocities:
                rows[angular, RATE_COLUMN] = (-log_jacobian).dot(velocities[1])
        if len(self._chains) == 1:  # W only selects rows
            return rows, rows[: len(self.weighting)]
        return rows, rows.T.dot(self.weighting.T).T

    def compute_skeletons(self, X: FloatArray) -> list[FloatArray]:
        """Return for each arm the positions of its base, its joints, its tool and the object."""
        return [
            chain.compute_skeleton(X.ravel()[joints])
            for chain, joints in zip(self._chains, self._joint_slices, strict=True)
        ]

    def _fix_grasps(self, arms: Sequence[Arm], object_pose: Pose | None) -> None:
        """Without `object_pose`, the object starts at the mean tool position, with world axes."""
        pairs = list(zip(self._chains, arms, strict=True))
        if object_pose is None:
            self.origin = np.mean(
                [chain.compute_pose(arm.initial)[0].position for chain, arm in pairs], axis=0
            )
            object_pose = Pose(self.origin, np.eye(3))
        for chain, arm in pairs:
            chain.attach_object(arm.initial, object_pose)


def _build_weighting(arm_count: int, grasp_weight: float, has_orientation: bool) -> FloatArray:
    """Fᵢ = ē + grasp_weight (eᵢ − ē), without the rotation of ē if the target has no orientation."""
    tracked_rows = np.diag([1.0] * 3 + [float(has_orientation)] * 3)
    if arm_count == 1:
        return tracked_rows[: 6 if has_orientation else 3]
    mean = np.full((arm_count, arm_count), 1 / arm_count)
    return np.kron(mean, tracked_rows) + grasp_weight * np.kron(np.eye(arm_count) - mean, np.eye(6))
