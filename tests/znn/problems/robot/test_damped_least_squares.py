"""The system of a robot step, at sizes that use Eigen and at sizes that use numpy.linalg."""

import numpy as np
import pytest

from dcm.znn.problems.bounded_system import StepTask
from dcm.znn.problems.robot.damped_least_squares import DampedLeastSquares
from dcm.znn.problems.robot.settings import RobotSettings
from dcm.znn.step_system import StepFailure

SETTINGS = RobotSettings.model_construct(damping=0.01, error_damping=0.5, posture_gain=0.2)


def build_system(J, r, initial):
    X = np.zeros_like(initial)
    task = StepTask(0, 0, X, X, J, r, None, lambda: abs(r))
    return DampedLeastSquares(SETTINGS, initial).build_system(task, error_norm=0.1)


@pytest.mark.parametrize("shape", [(3, 1), (6, 2), (3, 7), (6, 7), (12, 14), (12, 15), (18, 16)])
def test_the_step_matches_the_closed_form(shape):
    rng = np.random.default_rng(0)
    J, r, initial = (rng.normal(size=size) for size in (shape, (shape[0], 1), (shape[1], 1)))
    J[0] = J[1]
    identity = np.eye(shape[1])
    N = identity - J.T @ np.linalg.inv(J @ J.T + 0.01 * np.eye(shape[0])) @ J
    expected = np.linalg.inv(J.T @ J + 0.06 * identity) @ (J.T @ r + 0.06 * 0.2 * N @ initial)
    assert build_system(J, r, initial).solve() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("joint_count", [7, 15])
@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e200])
def test_a_jacobian_without_a_finite_norm_has_no_step(joint_count, entry):
    with np.errstate(all="ignore"):
        system = build_system(np.full((6, joint_count), entry), np.ones((6, 1)), np.ones((joint_count, 1)))
    assert system.find_failure() is StepFailure.UNDEFINED
