"""The Problem of `form = "robot"`: damped least-squares inverse kinematics within the joint limits."""

import math
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, override

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.settings import SettingsModel
from dcm.workload.scenario import PublishedFile
from dcm.znn.norms import compute_norm
from dcm.znn.problems.bounded_system import BoundedSystem, StepTask
from dcm.znn.problems.box import Box
from dcm.znn.problems.extrapolation import ExtrapolationWeights
from dcm.znn.problems.nonlinear_problem import Linearization, NonlinearProblem
from dcm.znn.problems.problem import ProblemInputs
from dcm.znn.problems.robot.arm import load_arm
from dcm.znn.problems.robot.assessment import RobotAssessment, describe_missed_target
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.problems.robot.target import ExpressionTarget, RecordedTarget, Target
from dcm.znn.step_system import ROUNDING_TOLERANCE

if TYPE_CHECKING:
    from dcm.znn.problems.robot.mechanism import Mechanism

_MAX_EXTRAPOLATION_GAIN = 160
"""The largest sum of the magnitudes of Hermite weights."""
_CACHE_SIZE = 256
"""A round evaluates X and the candidate of each of up to 64 groups."""


class RobotProblem(NonlinearProblem):
    """X joins the joint positions of all arms."""

    settings_type: ClassVar[type[SettingsModel]] = RobotSettings
    error_label: ClassVar[str] = "distance from the target"

    def __init__(self, settings: RobotSettings, inputs: ProblemInputs) -> None:
        from dcm.znn.problems.robot.mechanism import Mechanism  # imports Pinocchio

        self.settings, self.stored_format = settings, inputs.stored_format
        self.arms = []
        for number, arm_settings in enumerate(settings.arms, 1):
            try:
                self.arms.append(load_arm(arm_settings, inputs.files, settings.define or {}))
            except InputError as error:
                raise InputError(f"equation.arms.{number}: {error}") from None
        target = self._create_target(inputs)
        if fault := target.find_fault(0):
            raise InputError(f"equation: {fault}")
        mechanism = Mechanism(self.arms, settings, target.has_orientation, target.get_sample(0).value)
        self.period, self.has_exact_derivatives = target.period, target.has_exact_derivatives
        self.max_round_count = target.sample_count and target.sample_count - 1

        self.initial = np.concatenate([arm.initial for arm in self.arms])[:, None]
        self.initial.flags.writeable = False
        self.solution_shape = len(self.initial), 1
        self.residual_shape = len(mechanism.weighting), 1
        self.joints = [joint for arm in self.arms for joint in arm.joints]
        limits = np.array([(joint.lower, joint.upper, joint.velocity) for joint in self.joints])
        lower, upper, velocity = limits.T[:, :, None].copy()
        self.limits = Box(lower, upper)
        self.max_step: FloatArray = self.period * velocity
        self._joint_names = [
            f"arm {number} {joint.name[:40]}" if len(self.arms) > 1 else joint.name[:40]
            for number, arm in enumerate(self.arms, 1)
            for joint in arm.joints
        ]
        urdf_files = {name: PublishedFile(content, ()) for name, content in inputs.files.items()}
        self._published_files = {**urdf_files, **target.published_files}
        self._bind_target(target, mechanism, self.max_step)

        # Imported after Mechanism, which reports a missing Pinocchio.
        from dcm.znn.problems.robot.damped_least_squares import DampedLeastSquares

        self._least_squares = DampedLeastSquares(settings, self.initial)

    @override
    def get_time(self, index: int) -> float:
        return self.target.get_time(index)

    @override
    def linearize(self, index: int, X: FloatArray) -> Linearization:
        return self._get_errors(index, X.tobytes()).linearization

    @override
    def extrapolate(
        self, index: int, Y: FloatArray, weights: ExtrapolationWeights
    ) -> tuple[FloatArray, FloatArray]:
        return self.mechanism.compute_system(Y, self._get_predicted_state(index, weights))

    @override
    def compute_magnitude(self, index: int, X: FloatArray) -> float:
        """M = ‖J‖ (1 + ‖p*‖), widened for large angles and for cancellation in the target's expressions."""
        signals = self.target.get_sample(index).value
        target_size = compute_norm(self.mechanism.origin) + compute_norm(signals)
        expression_error = _MAX_EXTRAPOLATION_GAIN * self.target.bound_rounding(index) / ROUNDING_TOLERANCE
        return max(compute_norm(self.linearize(index, X).J), 1.0) * (1 + target_size + expression_error)

    @override
    def build_system(self, task: StepTask) -> BoundedSystem:
        error_norm = self._get_error_norm(task.sample_index, task.X.tobytes())
        return self._least_squares.build_system(task, error_norm)

    @override
    def get_step_box(self, X: FloatArray) -> Box:
        return self._get_step_box(X.tobytes())

    @override
    def compute_error(self, index: int, X: FloatArray) -> float:
        """Return the largest ‖eᵢ‖, in metres and radians."""
        entry_count = 6 if self.target.has_orientation else 3
        return max(math.hypot(*row[:entry_count]) for row in self.compute_pose_errors(index, X).tolist())

    def get_max_step(self, index: int) -> FloatArray:
        """Return the limit on each joint's motion in the round of sample `index`."""
        return self.max_step

    def compute_pose_errors(self, index: int, X: FloatArray) -> FloatArray:
        """Return eᵢ in one row for each arm."""
        return self._get_errors(index, X.tobytes()).errors

    @override
    def find_fault(self, index: int) -> str | None:
        return self.target.find_fault(index)

    @override
    def get_entry_name(self, entry_index: int) -> str:
        return self._joint_names[entry_index]

    @override
    def create_assessment(self, round_count: int) -> RobotAssessment:
        return RobotAssessment(self)

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        return describe_missed_target(self, summary, self.get_time)

    @override
    def get_published_files(self) -> Mapping[str, PublishedFile]:
        return self._published_files

    @override
    def prefetch_samples(self, index: int, lookahead_fraction: float) -> None:
        self.target.prefetch_samples(index, lookahead_fraction)

    def _create_target(self, inputs: ProblemInputs) -> Target:
        if file_name := self.settings.samples:
            return RecordedTarget(file_name, inputs.files[file_name])
        return ExpressionTarget(self.settings, inputs.period)

    def _bind_target(self, target: Target, mechanism: Mechanism, max_step: FloatArray) -> None:
        """No cache refers to `self`: a stream creates them in each round, and a cycle would outlive it."""
        self.target, self.mechanism = target, mechanism
        get_target_state = lru_cache(8)(lambda index: mechanism.convert_signals(*target.get_sample(index)))
        self._get_predicted_state = lru_cache(2)(
            lambda index, weights: mechanism.convert_signals(target.extrapolate(index, weights))
        )
        self._get_errors = get_errors = lru_cache(_CACHE_SIZE)(
            lambda index, X_bytes: mechanism.compute_errors(np.frombuffer(X_bytes), get_target_state(index))
        )
        self._get_error_norm = lru_cache(2)(
            lambda index, X_bytes: compute_norm(get_errors(index, X_bytes).linearization.F)
        )
        self._get_step_box = lru_cache(2)(partial(_compute_step_box, self.limits, max_step))


def _compute_step_box(limits: Box, max_step: FloatArray, X_bytes: bytes) -> Box:
    # Rounded towards X, so that no step exceeds `max_step` by a rounding error.
    X = np.frombuffer(X_bytes)[:, None]
    lower, upper = np.nextafter(X - max_step, X), np.nextafter(X + max_step, X)
    return Box(limits.clip(lower), limits.clip(upper))
