"""Robot scenarios, and forward kinematics that share no code with Pinocchio or with dcm's URDF reader."""

import numpy as np
from scipy.spatial.transform import Rotation

import dcm
from tests.support.runs import UNSIGNED

PANDA = {"urdf": "panda", "initial": [0, -0.3, 0, -2.2, 0, 2, 0.8]}
FACING_PANDA = {**PANDA, "base": [1, 0, 0, 0, 0, np.pi]}

# Modified Denavit-Hartenberg parameters: a, d, α in right angles, and the tool's offset.
DH_PARAMETERS = {
    "panda": (
        [0, 0, 0, 0.0825, -0.0825, 0, 0.088],
        [0.333, 0, 0.316, 0, 0.384, 0, 0],
        [0, -1, 1, 1, -1, 1, 1],
        0.107,
    ),
    "ur5": (
        [0, 0, -0.425, -0.39225, 0, 0],
        [0.089159, 0, 0, 0.10915, 0.09465, 0.0823],
        [0, 1, 0, 0, 1, -1],
        0,
    ),
    "iiwa": ([0] * 7, [0.36, 0, 0.42, 0, 0.4, 0, 0], [0, -1, 1, 1, -1, -1, 1], 0.126),
}

# A prismatic rail, a continuous shoulder and a revolute elbow, with a gripper outside the chain.
SCARA_URDF = """<?xml version="1.0"?>
<robot name="scara" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="world"/><link name="base"/><link name="carriage"/><link name="upper"/>
  <link name="lower"><visual><geometry><mesh filename="package://scara/lower.stl"/></geometry></visual></link>
  <link name="tool"/><link name="finger"/>
  <joint name="elbow" type="revolute">
    <parent link="upper"/><child link="lower"/><origin xyz="0.4 0 0"/><axis xyz="0 0 -2"/>
    <limit lower="-2.5" upper="2.5" velocity="3"/>
  </joint>
  <joint name="mount" type="fixed"><parent link="world"/><child link="base"/><origin xyz="0 0 0.1"/></joint>
  <joint name="rail" type="prismatic">
    <parent link="base"/><child link="carriage"/><axis xyz="0 0 1"/>
    <limit lower="0" upper="0.5" velocity="1" effort="9"/>
  </joint>
  <joint name="shoulder" type="continuous">
    <parent link="carriage"/><child link="upper"/><axis xyz="0 0 1"/>
  </joint>
  <joint name="flange" type="fixed"><parent link="lower"/><child link="tool"/><origin xyz="0.3 0 0"/></joint>
  <joint name="grip" type="prismatic"><parent link="tool"/><child link="finger"/><mimic joint="rail"/></joint>
  <gazebo><sensor:camera file="$(find scara)/camera.yaml"/></gazebo>
  <transmission><joint name="rail"/></transmission>
</robot>
"""


def create_transform(x=0, y=0, z=0, roll=0, pitch=0, yaw=0):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = (
        Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix(),
        (x, y, z),
    )
    return transform


def compute_tool_transform(arm, joint_positions):
    *columns, tool_offset = DH_PARAMETERS[arm["urdf"]]
    transform = create_transform(*arm.get("base", ()))
    for a, d, twist, angle in zip(*columns, joint_positions, strict=True):
        cos, sin, cos_twist, sin_twist = np.cos(angle), np.sin(angle), 1 - abs(twist), twist
        transform = transform @ [
            [cos, -sin, 0, a],
            [sin * cos_twist, cos * cos_twist, -sin_twist, -d * sin_twist],
            [sin * sin_twist, cos * sin_twist, cos_twist, d * cos_twist],
            [0, 0, 0, 1],
        ]
    return transform @ create_transform(z=tool_offset)


def compute_pose_error(actual, expected):
    rotation = Rotation.from_matrix(actual[:3, :3] @ expected[:3, :3].T)
    return np.append(actual[:3, 3] - expected[:3, 3], rotation.as_rotvec())


def load_robot(*arms, model="znn5", rounds=40, overrides=None, **equation):
    """An unsigned scenario with one worker."""
    table = {
        "kind": "znn",
        "rounds": rounds,
        "period": None if "samples" in equation else 0.01,
        "equation": {"form": "robot", "arms": arms, **equation},
        "groups": [{"model": model, "workers": 1}],
    }
    return dcm.load(table | UNSIGNED, overrides)
