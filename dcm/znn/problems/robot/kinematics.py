"""Poses, pose errors and their Jacobians, from Pinocchio. A pose is a position and a rotation matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.problems.robot.urdf import Joint

try:
    import pinocchio
    from pinocchio import LOCAL_WORLD_ALIGNED, SE3, Jlog3, computeFrameJacobian, log3
except ImportError as error:
    raise InputError(
        f"""form = "robot" needs Pinocchio ({error}): in dcm's source directory, run pip install '.[robot]'"""
    ) from None


class Pose(NamedTuple):
    position: FloatArray
    rotation: FloatArray


def create_pose(coordinates: Sequence[float] | FloatArray) -> Pose:
    """`coordinates` are x, y, z, roll, pitch and yaw, with R = Rz·Ry·Rx."""
    values = np.asarray(coordinates, np.float64)
    return Pose(values[:3], pinocchio.rpy.rpyToMatrix(values[3:]))


def compute_angular_velocity(rpy: FloatArray, rpy_rates: FloatArray) -> FloatArray:
    """Return it in world axes."""
    jacobian: FloatArray = pinocchio.rpy.computeRpyJacobian(rpy, pinocchio.WORLD)
    velocity: FloatArray = jacobian.dot(rpy_rates)
    return velocity


def compute_rotation_error(rotation: FloatArray, reference: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return e = log(R R*ᵀ) and the matrix L in ė = Lᵀ ω − L ω*, for angular velocities in world axes."""
    difference = rotation.dot(reference.T)  # on small matrices, dot takes half the time of @
    return log3(difference), Jlog3(difference)


class KinematicChain:
    """One arm on its base. Its end frame is the tool's, until `attach_object` moves it."""

    def __init__(self, joints: Sequence[Joint], base: Sequence[float] | FloatArray) -> None:
        model, parent, placement = pinocchio.Model(), 0, _create_transform(base)
        self._base_position = placement.translation.copy()
        for joint in joints:
            placement = placement * _create_transform(joint.origin)
            if joint.type != "fixed":
                # Pinocchio's continuous joint is avoided, because it has two coordinates (cos q, sin q).
                is_prismatic = joint.type == "prismatic"
                joint_class = (
                    pinocchio.JointModelPrismaticUnaligned
                    if is_prismatic
                    else pinocchio.JointModelRevoluteUnaligned
                )
                parent = model.addJoint(parent, joint_class(*joint.axis), placement, str(parent))
                placement = SE3.Identity()
        self._tool_frame, self._end_frame = (
            model.addFrame(pinocchio.Frame(name, parent, placement, pinocchio.FrameType.OP_FRAME))
            for name in ("tool", "end")
        )
        self._model, self._data = model, model.createData()
        self._end_placement = self._data.oMf[self._end_frame]

    def attach_object(self, joint_positions: FloatArray, object_pose: Pose) -> None:
        """Fix the grasp: from now on, the end frame is at `object_pose` for these `joint_positions`."""
        pinocchio.forwardKinematics(self._model, self._data, joint_positions)
        frame = self._model.frames[self._end_frame]
        object_transform = SE3(object_pose.rotation, object_pose.position)
        frame.placement = self._data.oMi[frame.parentJoint].actInv(object_transform)

    def compute_pose(self, joint_positions: FloatArray) -> tuple[Pose, FloatArray]:
        """Return the end frame's pose, and the Jacobian of its linear and angular velocity in world axes."""
        jacobian = computeFrameJacobian(
            self._model, self._data, joint_positions, self._end_frame, LOCAL_WORLD_ALIGNED
        )
        transform = self._end_placement.homogeneous
        if jacobian.ndim == 1:  # for a single joint
            jacobian = jacobian[:, None]
        return Pose(transform[:3, 3], transform[:3, :3]), jacobian

    def compute_skeleton(self, joint_positions: FloatArray) -> FloatArray:
        """Return the positions of the base, each joint, the tool and the end frame, one per row."""
        pinocchio.framesForwardKinematics(self._model, self._data, joint_positions)
        frames = [self._data.oMf[self._tool_frame], self._end_placement]
        transforms = [*self._data.oMi.tolist()[1:], *frames]
        return np.array([self._base_position, *(transform.translation for transform in transforms)])


def _create_transform(coordinates: Sequence[float] | FloatArray) -> SE3:
    position, rotation = create_pose(coordinates)
    return SE3(rotation, position)
