"""Targets from expressions and from recorded files."""

import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dcm
from dcm.znn.problems.extrapolation import compute_extrapolation_weights
from tests.support.runs import run_signed
from tests.znn.problems.robot.fixtures import (
    PANDA,
    compute_pose_error,
    compute_tool_transform,
    create_transform,
    load_robot,
)


def write_samples(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize("axis", ["x", "y"], ids=["roll passes pi", "pitch passes a right angle"])
def test_recorded_angles_are_unwrapped(tmp_path, axis):
    t = 0.01 * np.arange(41)
    angles = (np.pi if axis == "x" else np.pi / 2) + 0.3 * np.sin(t - 0.205)
    rotations = Rotation.from_euler("z", 0.4) * Rotation.from_euler(axis, angles[:, None])
    rows = np.c_[5 + t, np.zeros((41, 3)), rotations.as_euler("xyz")]
    assert abs(np.diff(rows, axis=0)).max() > 3
    path = write_samples(tmp_path / "path.csv", "t,x,y,z,roll,pitch,yaw", rows)
    target = load_robot(PANDA, samples=path).problem.target
    values, rates = np.array([target.get_sample(index) for index in range(41)]).swapaxes(0, 1)
    assert abs(rates).max() < 0.31
    assert (Rotation.from_euler("xyz", values[:, 3:]) * rotations.inv()).magnitude().max() < 1e-12


@pytest.mark.parametrize("column_count", [4, 7])
def test_a_recorded_path_is_tracked_and_published_without_other_columns(tmp_path, column_count):
    t = 0.02 * np.arange(31)
    poses = [compute_tool_transform(PANDA, np.add(PANDA["initial"], 0.2 * np.sin(time) ** 2)) for time in t]
    rows = [
        ["private", 7 + time, *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")]
        for time, pose in zip(t, poses, strict=True)
    ]
    header = ",".join(["note", "Time", "X", "Y", "Z", "roll", "pitch", "yaw"][: column_count + 1])
    path = write_samples(tmp_path / "path.csv", header, [row[: column_count + 1] for row in rows])
    result = run_signed(load_robot(PANDA, samples=path, rounds=None), tmp_path / "run", ledger="none")
    assert result.t == pytest.approx(7 + t[:-1])
    error = compute_pose_error(compute_tool_transform(PANDA, result.solution[-1, :, 0]), poses[-1])
    assert np.linalg.norm(error[: column_count - 1]) == pytest.approx(result.error[-1], abs=1e-14)
    assert result.error[-1] < 1e-8
    assert "private" not in (result.path / "path.csv").read_text()
    assert dcm.audit(result.path).finding is None


def test_an_expression_may_wrap_its_angle():
    start = compute_tool_transform(PANDA, PANDA["initial"])[:3, 3].tolist()
    rpy = ["atan2(sin(3.05 + t/2), cos(3.05 + t/2))", 0, -0.8]
    result = dcm.run(load_robot(PANDA, position=start, rpy=rpy))
    expected = create_transform(*start, 3.25, 0, -0.8)
    assert abs(compute_tool_transform(PANDA, result.solution[-1, :, 0]) - expected).max() < 1e-9
    assert result.error[15:].max() < 1e-9


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("t,x,y,height", "has no column z"),
        ("t,x,y,z,yaw", "has no column roll"),
        ("t,x,y,z,qx,qy,qz,qw", "column qx appears to be an orientation"),
        ("t,x,y,z,Roll (deg)", "column Roll (deg) appears to be an orientation"),
        ("step,x,y,z", "has no column t"),
    ],
)
def test_missing_columns_are_named(tmp_path, header, message):
    path = write_samples(tmp_path / "path.csv", header, [[row] * len(header.split(",")) for row in range(3)])
    with pytest.raises(dcm.InputError, match=re.escape(message)):
        load_robot(PANDA, samples=path, rounds=None)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ({"rpy": [0, 0, 0]}, "position is missing"),
        ({"position": [0, 0, 0], "noise": 0.1}, "noise applies only to the linear forms"),
        ({"position": [0, "q", 0]}, "unknown name 'q'"),
        ({"position": [0, "sqrt(0.105 - t)", 0]}, "at t = 0.11, the target's y is undefined"),
    ],
)
def test_an_invalid_target_gets_a_message_with_its_cause(equation, message):
    with pytest.raises(dcm.InputError, match=re.escape(message)):
        dcm.run(load_robot(PANDA, **equation))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("t,x,y,z,roll,pitch,yaw\nms,m,m,m,rad,rad,rad", "column t is in ms"),
        ("t,x,y,z,roll,pitch,yaw\n[s],[mm],[mm],[mm],,,", r"column x is in \[mm\]"),
        ("t,x,y,z,roll,pitch,yaw\ns,m,m,m,°,°,°", "column roll is in °"),
        ("t,x,y,z,A,B,C", "column A appears to be an orientation"),
        ("t,x,y,z,phi,theta,psi", "column phi appears to be an orientation"),
    ],
)
def test_other_units_and_angle_names_are_refused(tmp_path, header, message):
    path = write_samples(tmp_path / "path.csv", header, [[t, 0, 0, 0, 0, 0, 0] for t in range(9)])
    with pytest.raises(dcm.InputError, match=message):
        load_robot(PANDA, samples=path)


def test_a_row_of_si_units_is_accepted(tmp_path):
    path = write_samples(
        tmp_path / "path.csv", "t,x,y,z,gap\ns,m,m,m,mm", [[t, 0, 0, 0, 1] for t in range(41)]
    )
    assert load_robot(PANDA, samples=path).problem.period == 1


@pytest.mark.parametrize("has_exact_derivatives", [True, False])
def test_a_polynomial_is_extrapolated_exactly_across_a_block_boundary(has_exact_derivatives):
    target = load_robot(PANDA, position=["t^5/100", "t^2", 0], rpy=[0, 0, "t^3"]).problem.target
    for index in range(target.block_length - 2, target.block_length + 7):
        weights = compute_extrapolation_weights(index, 3, target.period, has_exact_derivatives)
        t = (index + 1) * target.period
        assert target.extrapolate(index, weights) == pytest.approx(
            [t**5 / 100, t**2, 0, 0, 0, t**3], abs=1e-11
        )
