"""Robot runs against independent forward kinematics and the reference errors."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from benchmarks.tracking_cases import ARM_CASES, compute_run_error
from scipy.optimize import least_squares

import dcm
from dcm.znn.problems.robot.settings import ArmSettings, RobotSettings
from tests.support.runs import get_silencing_rounds, list_colluders, run_signed, run_unsigned
from tests.znn.problems.robot.fixtures import (
    FACING_PANDA,
    PANDA,
    compute_pose_error,
    compute_tool_transform,
    create_transform,
    load_robot,
)

MOTION = {"position": ["0.1*t^3", "0.2*t^3", 0], "rpy": ["0.3*t^3", "-0.2*t^3", "0.5*t^3"]}


def compute_object_poses(arms, X, start=None):
    """Return the pose that each arm implies for an object whose initial pose is `start`, and that pose."""
    tools = [compute_tool_transform(arm, arm["initial"]) for arm in arms]
    if start is None:
        start = create_transform(*np.mean(tools, axis=0)[:3, 3])
    triples = zip(arms, np.split(X.ravel(), len(arms)), tools, strict=True)
    return [compute_tool_transform(arm, q) @ np.linalg.solve(tool, start) for arm, q, tool in triples], start


@pytest.mark.parametrize("name", ["panda", "ur5", "iiwa"])
def test_shipped_arms_match_their_dh_parameters(name):
    rng = np.random.default_rng(1)
    arm = {"urdf": name, "initial": [0, 0, 0, -1, 0, 1, 0][: 6 if name == "ur5" else 7]}
    arm["base"], target = rng.normal(size=(2, 6)).tolist()
    problem = load_robot(arm, position=target[:3], rpy=target[3:]).problem
    for q in rng.uniform(-2, 2, (10, len(arm["initial"]))):
        expected = compute_pose_error(compute_tool_transform(arm, q), create_transform(*target))
        assert problem.evaluate(0, q[:, None]).ravel() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("arms", [[PANDA], [PANDA, FACING_PANDA]], ids=["one", "two"])
@pytest.mark.parametrize("rpy", [MOTION["rpy"], None], ids=["pose", "position"])
def test_derivatives_match_finite_differences(arms, rpy):
    problem = load_robot(
        *arms, position=MOTION["position"], rpy=rpy, relative=True, overrides={"period": 1e-6}
    ).problem
    X, index = problem.initial + np.random.default_rng(2).normal(0, 0.3, problem.shape), 10**6
    _, J, dF = problem.linearize(index, X)
    shifts = 1e-6 * np.eye(len(X))[:, :, None]
    columns = [problem.evaluate(index, X + shift) - problem.evaluate(index, X - shift) for shift in shifts]
    assert np.hstack(columns) / 2e-6 == pytest.approx(J, abs=1e-7)
    assert (problem.evaluate(index + 1, X) - problem.evaluate(index - 1, X)) / 2e-6 == pytest.approx(
        dF, abs=1e-7
    )


@pytest.mark.parametrize(
    ("name", "model"),
    [("position", "znn5"), ("velocity", "znn5"), ("wrist", "znn1"), ("slow-pair", "znn1")],
)
def test_reference_errors_within_the_limits(name, model):
    # scripts/tracking_tables.py runs every case and model, signed and audited.
    case = ARM_CASES[name]
    result = dcm.run(case.build_scenario(model))
    assert case.matches_reference(model, compute_run_error(case, result))
    assert not any(node["marks"] for node in result.nodes)
    problem = result.scenario.problem
    for joint, initial, positions in zip(
        problem.joints, problem.initial, result.solution[:, :, 0].T, strict=True
    ):
        assert joint.lower <= positions.min() <= positions.max() <= joint.upper
        assert abs(np.diff(positions, prepend=initial)).max() <= 0.01 * joint.velocity
    if name == "position":
        expected = [0.05, -0.9659746, -0.0526817, -2.6576247, 0.0275557, 1.7632889, 0.0141736]
        assert result.solution[199, :, 0] == pytest.approx(expected, abs=1e-6)
        assert result.summary["drift"] < 1e-10
    assert result.summary.get("max_grasp_error", 0) < 4e-4


@pytest.mark.parametrize("is_relative", [True, False])
def test_reported_errors_are_those_of_independent_kinematics(is_relative):
    arms = [PANDA, FACING_PANDA | {"velocity": [0.05] * 7}]
    offset = [0, 0, 0] if is_relative else [0.5, 0.1, 0.4]
    position = [f"{constant} + {term}" for constant, term in zip(offset, MOTION["position"], strict=True)]
    result = dcm.run(
        load_robot(*arms, model="znn1", position=position, rpy=MOTION["rpy"], relative=is_relative)
    )
    poses, start = compute_object_poses(
        arms, result.solution[-1], None if is_relative else create_transform(*offset)
    )
    motion = 0.4**3 * np.array([0.1, 0.2, 0, 0.3, -0.2, 0.5])
    errors = [
        compute_pose_error(pose, create_transform(*start[:3, 3] + motion[:3], *motion[3:])) for pose in poses
    ]
    assert result.error[-1] == pytest.approx(max(map(np.linalg.norm, errors)))
    assert result.grasp_error[-1] == pytest.approx(np.linalg.norm(errors[0] - errors[1]))
    assert result.summary["max_grasp_error"] == result.grasp_error.max()
    assert result.summary["drift"] == pytest.approx(
        np.linalg.norm(result.solution[-1, :, 0] - PANDA["initial"] * 2)
    )


def test_two_arms_keep_their_grasp_while_they_track_only_a_position():
    arms = [PANDA, FACING_PANDA]
    result = dcm.run(load_robot(*arms, position=MOTION["position"], relative=True, rounds=80))
    (first, second), start = compute_object_poses(arms, result.solution[-1])
    assert abs(first - second).max() < 1e-9
    assert first[:3, 3] - start[:3, 3] == pytest.approx(0.8**3 * np.array([0.1, 0.2, 0]), abs=1e-9)


def test_an_unreachable_target_completes_at_the_nearest_pose():
    arm = {"urdf": "iiwa", "initial": [0, 0.5, 0, -1.4, 0, 1.2, 0]}
    result = dcm.run(load_robot(arm, position=[0.3, 0, 0], rpy=[0, 0, 0], relative=True, rounds=200))
    target = create_transform(x=0.3) @ compute_tool_transform(arm, arm["initial"])
    optimum = least_squares(
        lambda q: compute_pose_error(compute_tool_transform(arm, q), target), arm["initial"]
    )
    assert result.error[-20:] == pytest.approx(np.linalg.norm(optimum.fun), rel=0.005)
    assert (result.summary["status"], result.summary["missed_rounds"]) == ("complete", 200)


def test_missed_intervals_name_the_active_limits(tmp_path):
    # Only joint 7 can move, and it turns the tool about its own axis.
    lower, upper = ([*PANDA["initial"][:6], limit] for limit in (0.7, 2))
    arm = PANDA | {"lower": lower, "upper": upper, "base": [0, 0, 0, 0, 0.1, 0]}
    scenario = load_robot(arm, position=[0, 0, 0], rpy=[0, 0, "0.2*sin(pi*t)"], relative=True, rounds=100)
    result = run_signed(scenario, tmp_path / "run", ledger="none")
    [interval] = result.summary["missed_intervals"]
    missed_rounds = np.flatnonzero(0.2 * np.sin(np.pi * (result.t + 0.01)) > 0.101)
    assert (interval["first_round"], interval["last_round"]) == (missed_rounds[0], missed_rounds[-1])
    assert interval["max_error"] == pytest.approx(0.1)
    assert (interval["at_lower_limit"][-1], interval["at_upper_limit"][-1]) == (7, 6)
    assert interval["at_velocity_limit"] == []
    [warning] = scenario.get_result_warnings(result.summary)
    assert "67 of 100 rounds: from t = 0.17 to 0.83 by up to 0.1, at the lower limit of joint1, " in warning
    assert dcm.audit(result.path).finding is None


def test_sixteen_colluders_do_not_change_the_motion_of_two_arms(tmp_path):
    attacked = run_signed("two-arms", tmp_path / "run", rounds=30, attacks__1__start=5)
    assert sorted(get_silencing_rounds(attacked)) == list_colluders(4)
    attack_free = run_unsigned("two-arms", rounds=30, attacks=[])
    assert attacked.summary["mae"] == pytest.approx(attack_free.summary["mae"], rel=1e-3)
    assert attacked.solution == pytest.approx(attack_free.solution, abs=1e-9)
    audit = dcm.audit(attacked.path)
    assert (audit.finding, audit.rounds_on_ledger) == (None, 30)


def test_extreme_weights_leave_a_step_in_every_round_at_a_limit():
    weights = {"damping": 1e-12, "error_damping": 0, "grasp_weight": 1000}
    scenario = load_robot(PANDA, FACING_PANDA, position=["3*t", 0, 0], relative=True, rounds=20, **weights)
    assert dcm.run(scenario).weights.all()


def test_the_manual_names_every_key_and_its_example_follows_the_target():
    page = (Path(__file__).parents[4] / "docs" / "robots.md").read_text()
    keys = {*RobotSettings.model_fields, *ArmSettings.model_fields} - {"form", "arms"}
    assert [key for key in keys if f"`{key}`" not in page] == []
    table = tomllib.loads(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    assert run_unsigned(table, rounds=20).summary["missed_rounds"] == 0
