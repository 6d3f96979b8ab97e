"""Users' URDF files and arm settings."""

import re
import sys

import numpy as np
import pytest

import dcm
from tests.znn.problems.robot.fixtures import PANDA, SCARA_URDF, load_robot

CIRCLE = ["0.5*cos(2*t)", "0.5*sin(2*t)", "0.3 + 0.1*sin(t)"]


@pytest.fixture
def load_scara(tmp_path):
    def load(content=SCARA_URDF, rounds=3, **arm):
        path = tmp_path / "scara.urdf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        arm = {"urdf": path, "initial": [0.2, "atan2(3, 4)", "pi/2"], **arm}
        return load_robot(arm, position=CIRCLE, rounds=rounds)

    return load


def test_prismatic_and_continuous_joints_follow_a_circle_beyond_one_turn(load_scara):
    result = dcm.run(load_scara(rounds=330))
    (rail, shoulder, elbow), t = result.solution[10:, :, 0].T, result.t[10:] + 0.01
    assert rail == pytest.approx(0.2 + 0.1 * np.sin(t), abs=1e-9)
    assert shoulder == pytest.approx(2 * t + np.arctan2(3, 4), abs=1e-9)
    assert elbow == pytest.approx(np.pi / 2, abs=1e-9)


@pytest.mark.parametrize(
    "content",
    [
        SCARA_URDF.encode("utf-16"),
        SCARA_URDF.encode("utf-8-sig"),
        "\n  " + SCARA_URDF.replace("\n", "\r\n"),
        SCARA_URDF.replace("<robot", "<!DOCTYPE robot><robot"),
        SCARA_URDF.replace('"0.4 0 0"', '" 4E-1\t0 -0 "'),
    ],
    ids=["utf-16", "bom", "blank lines", "bare doctype", "numbers"],
)
def test_equivalent_files_give_the_same_joints(load_scara, content):
    assert load_scara(content).problem.joints == load_scara().problem.joints


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<gazebo>", '<xacro:include filename="a.xacro"/><gazebo>', "line 20: this is a xacro file"),
        ('"0.4 0 0"', '"${length} 0 0"', "is a xacro expression: expand it first"),
        ("<robot", '<!DOCTYPE robot [<!ENTITY a "b">]><robot', "entities are not expanded"),
        ("<robot", '<!DOCTYPE robot SYSTEM "robot.dtd"><robot', "entities are not expanded"),
        ('version="1.0"', 'version="1.0" encoding="none"', "invalid XML: unknown encoding"),
        ("</robot>", "", "invalid XML: no element found"),
        ("robot", "sdf", "the root element is <sdf>"),
        ("<gazebo>", "<a>" * 100, "nested more than 64 deep"),
        ("<gazebo>", " " * 2**23, "exceeds the limit of 8 MB"),
        ('"tool"', '"tool0"', "unknown link 'tool': did you mean 'tool0'?"),
        ('<parent link="upper"/>', '<parent link="uper"/>', "joint 'elbow': unknown link 'uper'"),
        ('<parent link="upper"/>', "", "joint 'elbow' has no <parent"),
        ('<parent link="world"/>', '<parent link="lower"/>', "is part of a cycle"),
        ('<child link="finger"/>', '<child link="lower"/>', "'lower' is the child of two joints"),
        ('<parent link="base"/>', '<parent link="finger"/>', "is part of a cycle"),
        ('"continuous"', '"floating"', "joint 'shoulder' has the type 'floating'"),
        ('<axis xyz="0 0 -2"/>', '<mimic joint="rail"/>', "joint 'elbow' mimics another joint"),
        ('"0 0 -2"', '"0 0 0"', "<axis> must be a finite, non-zero vector"),
        ('"0.4 0 0"', '"0,4 0 0"', "must be 3 numbers"),
        ('"0.4 0 0"', '"inf 0 0"', "<origin> must be within"),
        ('velocity="3"', 'velocity="0"', "joint 3 ('elbow') cannot move"),
        (' velocity="3"', "", "no positive velocity limit: specify velocity"),
        ('lower="-2.5" upper="2.5"', "", "specify lower and upper"),
        ('lower="-2.5"', 'lower="3"', "the lower limit 3 above its upper limit 2.5"),
    ],
    ids=lambda value: value[:20],
)
def test_a_defective_file_gets_a_message_with_its_cause(load_scara, old, new, message):
    with pytest.raises(dcm.InputError, match=f"equation.arms.1: .*{re.escape(message)}"):
        load_scara(SCARA_URDF.replace(old, new))


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"initial": [0.2, 0, 90]}, "('elbow') has initial = 90.0, outside its limits [-2.5, 2.5] (radians)"),
        ({"initial": [0, 0]}, "2 entries, but 3 joints move the link 'tool': rail, shoulder, elbow"),
        ({"initial": [0, np.inf, 0]}, "initial = inf: it must be within"),
        ({"upper": [1, np.nan, 1]}, "upper contains nan"),
        ({"velocity": [1, 0, 1]}, "velocity = 0: it must be positive"),
        ({"base": ["t", 0, 0, 0, 0, 0]}, "base.1 depends on t"),
        ({"base": [0, 0, 0]}, "at least 6"),
        ({"tool": "base"}, "no joint moves the link 'base'"),
        ({"urdf": "pandas"}, "pandas can't be read"),
    ],
)
def test_invalid_arm_settings_get_a_message_with_their_cause(load_scara, arm, message):
    with pytest.raises(dcm.InputError, match=re.escape(message)):
        load_scara(**arm)


def test_the_scenario_replaces_the_limits_of_the_file(load_scara):
    scenario = load_scara(
        SCARA_URDF.replace('velocity="3"', 'velocity="0"'), velocity=np.array([1, np.inf, 2])
    )
    assert [joint.velocity for joint in scenario.problem.joints] == [1, np.inf, 2]


def test_a_run_directory_holds_each_urdf_once_and_commits_to_it(tmp_path):
    (tmp_path / "panda.urdf").write_text(SCARA_URDF)
    scara = {"urdf": tmp_path / "panda.urdf", "initial": [0.2, 0, 1]}
    overrides = {"signature": "ed25519"}
    scenario = load_robot(
        PANDA, scara, PANDA, position=[0, 0, 0], relative=True, rounds=2, overrides=overrides
    )
    directory = dcm.run(scenario, tmp_path / "run").path
    (tmp_path / "panda.urdf").unlink()
    assert {path.name for path in directory.glob("*.urdf")} == {"panda.urdf", "equation.arms.2.urdf"}
    assert dcm.audit(directory).finding is None
    (directory / "equation.arms.2.urdf").write_text(SCARA_URDF.replace("0.4", "0.5"))
    assert "equation.arms.2.urdf" in str(dcm.audit(directory).finding)


def test_without_pinocchio_only_a_robot_scenario_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "pinocchio", None)
    for name in "kinematics", "mechanism":
        monkeypatch.delitem(sys.modules, f"dcm.znn.problems.robot.{name}", raising=False)
    with pytest.raises(dcm.InputError, match=r"needs Pinocchio .* pip install '.\[robot\]'"):
        dcm.load("panda")
    assert "two-arms" in dcm.builtins()
    assert dcm.load("paper").rounds == 857
