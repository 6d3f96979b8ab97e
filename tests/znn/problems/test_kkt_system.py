import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, minimize

from dcm.consensus.computation import ValidationStage
from dcm.znn.problems.bounded_system import StepTask
from dcm.znn.problems.box import Box
from dcm.znn.problems.expressions.kkt_system import KktSystem
from dcm.znn.rules.screening import ScreeningContext, verify
from dcm.znn.step_system import StepFailure


def create_system(H, gradient, G, limits, equality_count=0, bound=np.inf):
    """Minimize ½ xᵀH x + gradient·x from 0, for G x ≤ limits and |x| ≤ bound."""
    H, G = np.array(H, float), np.array(G, float)
    size, count = len(H), len(G)
    J = np.block([[H, G.T], [-G, np.zeros((count, count))]])
    r, Y = -np.r_[gradient, limits][:, None].astype(float), np.zeros((size + count, 1))
    lower = np.r_[[-bound] * size, [-np.inf] * equality_count, [0] * (count - equality_count)]
    box = Box(lower[:, None], np.r_[[bound] * size, [np.inf] * count][:, None])
    return KktSystem(StepTask(0, 0, Y, Y, J, r, box, lambda: abs(r)), size)


def screen_step(system, step, stage=ValidationStage.SCREEN):
    accepted, marked, *_ = verify(np.reshape(step, (1, -1, 1)), ScreeningContext(lambda: system, stage))
    return bool(accepted[0]), bool(marked[0])


@pytest.mark.parametrize("seed", range(40))
def test_step_matches_scipy_and_a_small_bias_is_marked_in_any_units(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 7)
    equality_count, factor = rng.integers(size), rng.normal(size=(size, size))
    H, gradient = factor @ factor.T + np.eye(size), 5 * rng.normal(size=size)
    G = rng.normal(size=(equality_count + rng.integers(1, 6), size))
    is_inequality = np.arange(len(G)) >= equality_count
    limits = G @ rng.uniform(-0.8, 0.8, size) + is_inequality * rng.uniform(size=len(G))
    expected = minimize(
        lambda x: (x @ H @ x / 2 + gradient @ x, H @ x + gradient),
        np.zeros(size),
        jac=True,
        method="SLSQP",
        bounds=Bounds(-1, 1),
        constraints=[
            LinearConstraint(row, -np.inf if is_open else limit, limit)
            for row, limit, is_open in zip(G, limits, is_inequality, strict=True)
        ],
        tol=1e-13,
    ).x
    scale, unit = 10.0 ** rng.integers(-9, 10), 10.0 ** rng.integers(-9, 3)
    rows = 10.0 ** rng.integers(-2, 5, len(G))
    system = create_system(
        scale * H, scale * unit * gradient, rows[:, None] * G, unit * rows * limits, equality_count, unit
    )
    step = system.solve()
    assert step[:size, 0] / unit == pytest.approx(expected, abs=1e-5)
    assert abs(step[:size]).max() <= unit
    assert screen_step(system, step) == (True, False)
    step[rng.integers(size)] += 1e-8 * unit
    assert screen_step(system, step, ValidationStage.AUDIT) == (False, True)


def test_distant_inactive_constraint_does_not_widen_the_tolerance():
    system = create_system([[1]], [-1], [[1], [1e-17]], [1e12, 1])
    assert system.solve().ravel() == pytest.approx([1, 0, 0])
    assert screen_step(system, [1 + 1e-9, 0, 0]) == (False, True)


@pytest.mark.parametrize("step", [[5, 1e14, 1e14], [0, 1e14 + 1, 1e14]])
def test_huge_multipliers_of_opposing_constraints_are_marked(step):
    assert screen_step(create_system([[1]], [-1], [[1], [-1]], [0, 0]), step) == (False, True)


def test_infeasible_system_accepts_no_step_and_marks_none():
    system = create_system([[1]], [0], [[1], [-1]], [1, -2])
    assert system.find_failure() is StepFailure.INFEASIBLE
    assert screen_step(system, [1.5, 1e6 - 1.5, 1e6]) == (False, False)


def test_saddle_point_is_not_accepted():
    system = create_system([[1, 0], [0, -1]], [-1, 1], [[1, 0]], [5])
    assert system.find_failure() is StepFailure.INDEFINITE
    assert screen_step(system, [1, 1, 0]) == (False, False)
