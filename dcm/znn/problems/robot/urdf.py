"""The reader of URDF files. It extracts one serial chain, and opens nothing that the file names.

Pinocchio's own reader prints the cause of an error instead of raising it, and rejects a file for a defect
in parts that kinematics does not need, such as a missing `effort`.
"""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from dcm.errors import InputError, describe_unknown_name

MAX_URDF_BYTES = 8 * 2**20
MAX_DEPTH = 64
MAX_CHAIN_LENGTH = 256
"""Joints between the root link and the tool, including fixed ones."""
MAX_MAGNITUDE = 1e6

_JOINT_TYPES = ("revolute", "continuous", "prismatic", "fixed")
_XACRO_HINT = "expand it first, with `xacro FILE > robot.urdf`"

type Vector = tuple[float, ...]


class Joint(NamedTuple):
    name: str
    type: str
    origin: Vector
    """x, y, z, roll, pitch and yaw in the parent link."""
    axis: Vector = (0.0, 0.0, 0.0)
    """A unit vector, unless the joint is fixed."""
    lower: float = 0.0
    upper: float = 0.0
    velocity: float = 0.0
    """0 if a joint that must state its velocity limit does not."""


def read_chain(file_name: str, content: bytes, tool: str) -> list[Joint]:
    """Return the joints from the root link to the link `tool`. Other joints cannot move that link."""
    try:
        joints = [_read_joint(element) for element in _find_chain(_parse_xml(content), tool)]
    except InputError as error:
        raise InputError(f"{file_name}: {error}") from None
    if all(joint.type == "fixed" for joint in joints):
        raise InputError(
            f"{file_name}: no joint moves the link {tool[:100]!r}: set tool to a link at the end of the arm"
        )
    return joints


def _parse_xml(content: bytes) -> Element:
    if len(content) > MAX_URDF_BYTES:
        raise InputError(f"the file exceeds the limit of {MAX_URDF_BYTES // 2**20} MB for a URDF")
    # Without namespace processing, because Gazebo and Drake extensions often use undeclared prefixes.
    parser, builder, depth = expat.ParserCreate(), TreeBuilder(), 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if tag.startswith("xacro:"):
            raise InputError(f"line {parser.CurrentLineNumber}: this is a xacro file: {_XACRO_HINT}")
        if (depth := depth + 1) > MAX_DEPTH:
            raise InputError(f"line {parser.CurrentLineNumber}: the XML is nested more than {MAX_DEPTH} deep")
        builder.start(tag, attributes)

    def end_element(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def reject_dtd(name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if system_id or has_subset:
            raise InputError(
                "DTDs and entities are not expanded: remove <!DOCTYPE>, and write out its values"
            )

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.StartDoctypeDeclHandler = reject_dtd
    try:
        parser.Parse(content.lstrip(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two are for unsupported encodings
        raise InputError(f"invalid XML: {error}") from None
    if (root := builder.close()).tag != "robot":
        raise InputError(f"the root element is <{root.tag[:40]}>, not <robot>: convert the model to URDF")
    return root


def _find_chain(robot: Element, tool: str) -> list[Element]:
    link_names = dict.fromkeys(link.get("name", "") for link in robot.iterfind("link"))
    joints_by_child: dict[str, Element] = {}
    parent_names = set()
    for joint in robot.iterfind("joint"):
        parent, child = (_get_link_name(joint, role) for role in ("parent", "child"))
        for name in parent, child:
            if name not in link_names:
                raise InputError(
                    f"{_describe_joint(joint)}: {describe_unknown_name('link', name, link_names)}"
                )
        if joints_by_child.setdefault(child, joint) is not joint:
            raise InputError(f"the link {child[:100]!r} is the child of two joints: a URDF must be a tree")
        parent_names.add(parent)
    if not joints_by_child:
        raise InputError("the robot has no joints")
    if tool not in link_names:
        leaves_first = sorted(link_names, key=parent_names.__contains__)
        raise InputError(f"tool: {describe_unknown_name('link', tool, leaves_first)}")
    if len(roots := sorted(parent_names - joints_by_child.keys())) > 1:
        raise InputError(
            f"the links {roots[0][:100]!r} and {roots[1][:100]!r} are not connected: a URDF has one root link"
        )
    chain: list[Element] = []
    while tool in joints_by_child:
        if (joint := joints_by_child[tool]) in chain:
            raise InputError(f"{_describe_joint(joint)} is part of a cycle: a URDF must be a tree")
        if len(chain) == MAX_CHAIN_LENGTH:
            raise InputError(f"the chain to the tool exceeds the limit of {MAX_CHAIN_LENGTH} joints")
        chain.append(joint)
        tool = _get_link_name(joint, "parent")
    return chain[::-1]


def _get_link_name(joint: Element, role: str) -> str:
    if (element := joint.find(role)) is None or not (name := _get_attribute(element, "link")):
        raise InputError(f'{_describe_joint(joint)} has no <{role} link="...">')
    return name


def _read_joint(joint: Element) -> Joint:
    name, joint_type = joint.get("name", ""), _get_attribute(joint, "type")
    if joint_type not in _JOINT_TYPES:
        raise InputError(
            f"{_describe_joint(joint)} has the type {joint_type[:40]!r}: "
            f"the joints that lead to the tool must be one of {', '.join(_JOINT_TYPES)}"
        )
    origin = _read_numbers(joint, "origin", "xyz", 0, 0, 0) + _read_numbers(joint, "origin", "rpy", 0, 0, 0)
    if max(map(abs, origin)) > MAX_MAGNITUDE:
        raise InputError(f"{_describe_joint(joint)}: <origin> must be within ±{MAX_MAGNITUDE:g}")
    if joint.find("origin[@quat_xyzw]") is not None:
        raise InputError(f"{_describe_joint(joint)}: quat_xyzw is not supported: write the rotation as rpy")
    if joint_type == "fixed":
        return Joint(name, joint_type, origin)
    if joint.find("mimic") is not None:
        raise InputError(
            f"{_describe_joint(joint)} mimics another joint, and coupled joints are not supported: "
            "set tool to a link before it, or make the joint fixed"
        )
    axis = _read_numbers(joint, "axis", "xyz", 1, 0, 0)
    if not 0 < (axis_norm := math.hypot(*axis)) < math.inf:
        raise InputError(f"{_describe_joint(joint)}: <axis> must be a finite, non-zero vector")
    axis = tuple(component / axis_norm for component in axis)
    if joint_type == "continuous":
        limits = (-math.inf, math.inf, *_read_numbers(joint, "limit", "velocity", math.inf))
    else:
        limits = tuple(_read_numbers(joint, "limit", key, 0)[0] for key in ("lower", "upper", "velocity"))
    return Joint(name, joint_type, origin, axis, *limits)


def _read_numbers(joint: Element, tag: str, attribute: str, *defaults: float) -> Vector:
    elements = joint.findall(tag)
    if len(elements) > 1:
        raise InputError(f"{_describe_joint(joint)} has {len(elements)} <{tag}> elements: keep one")
    if not elements or attribute not in elements[0].attrib:
        return tuple(map(float, defaults))
    text = _get_attribute(elements[0], attribute)
    try:
        numbers = tuple(map(float, text.split()))
    except ValueError:
        numbers = ()
    if len(numbers) != len(defaults) or any(map(math.isnan, numbers)):
        expected = "a number" if len(defaults) == 1 else f"{len(defaults)} numbers, separated by spaces,"
        raise InputError(
            f"{_describe_joint(joint)}: <{tag} {attribute}={text[:60]!r}> "
            f"must be {expected} in the format -1.5"
        )
    return numbers


def _get_attribute(element: Element, attribute: str) -> str:
    text = element.get(attribute, "")
    if "${" in text or "$(" in text:
        raise InputError(f"<{element.tag} {attribute}={text[:60]!r}> is a xacro expression: {_XACRO_HINT}")
    return text


def _describe_joint(joint: Element) -> str:
    return f"joint {joint.get('name', '')[:100]!r}"
