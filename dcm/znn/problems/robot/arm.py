"""One arm of a scenario: its chain of joints, with the validated limits and initial positions."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray
from dcm.znn.equation.expression_graph import TIME_NODE
from dcm.znn.equation.parser import compile_matrices
from dcm.znn.equation.reproducible_evaluation import evaluate_reproducibly
from dcm.znn.problems.robot.settings import MAX_JOINTS, ArmSettings
from dcm.znn.problems.robot.urdf import MAX_MAGNITUDE, Joint, read_chain


class Arm(NamedTuple):
    chain: Sequence[Joint]
    """From the root link to the tool, with the URDF's limits."""
    joints: Sequence[Joint]
    """The movable joints of `chain`, with the scenario's limits."""
    base: FloatArray
    initial: FloatArray


def load_arm(settings: ArmSettings, files: Mapping[str, bytes], terms: Mapping[str, float | str]) -> Arm:
    """`terms` are those of [equation.define]."""
    chain = read_chain(settings.urdf, files[settings.urdf], settings.tool)
    joints = [joint for joint in chain if joint.type != "fixed"]
    if len(joints) > MAX_JOINTS:
        raise InputError(f"{settings.urdf}: {len(joints)} movable joints exceed the limit of {MAX_JOINTS}")
    values = {}
    for key in "initial", "lower", "upper", "velocity":
        if (entries := getattr(settings, key)) is None:
            values[key] = [getattr(joint, key) for joint in joints]
        elif len(entries) == len(joints):
            values[key] = _evaluate_constants(key, entries, terms)
        else:
            raise InputError(
                f"{key} has {len(entries)} entries, but {len(joints)} joints move the link "
                f"{settings.tool[:100]!r}: {', '.join(joint.name[:40] for joint in joints)}"
            )
    joints = [
        joint._replace(**{key: values[key][index] for key in ("lower", "upper", "velocity")})
        for index, joint in enumerate(joints)
    ]
    for number, (joint, position) in enumerate(zip(joints, values["initial"], strict=True), 1):
        if problem := _find_limit_problem(settings, joint, position):
            raise InputError(f"joint {number} ({joint.name[:100]!r}) {problem}")
    base = np.array(_evaluate_constants("base", settings.base, terms))
    if abs(base).max() > MAX_MAGNITUDE:
        raise InputError(f"base must be within ±{MAX_MAGNITUDE:g}")
    return Arm(chain, joints, base, np.array(values["initial"]))


def _find_limit_problem(settings: ArmSettings, joint: Joint, position: float) -> str | None:
    if joint.lower > joint.upper:
        return f"has the lower limit {joint.lower:g} above its upper limit {joint.upper:g}"
    if joint.lower == joint.upper == 0 and settings.lower is None and settings.upper is None:
        return (
            f"cannot move, because {settings.urdf} gives it no position limits, or 0 for both: "
            "specify lower and upper for this arm"
        )
    if joint.velocity <= 0:
        if settings.velocity is None:
            return (
                f"cannot move, because {settings.urdf} gives it no positive velocity limit: "
                "specify velocity for this arm"
            )
        return f"has velocity = {joint.velocity:g}: it must be positive. To lock a joint, set lower = upper"
    if not joint.lower <= position <= joint.upper:
        unit = "metres" if joint.type == "prismatic" else "radians"
        return f"has initial = {position!r}, outside its limits [{joint.lower!r}, {joint.upper!r}] ({unit})"
    if abs(position) > MAX_MAGNITUDE:
        return f"has initial = {position:g}: it must be within ±{MAX_MAGNITUDE:g}"
    return None


def _evaluate_constants(
    key: str, entries: Sequence[float | str], terms: Mapping[str, float | str]
) -> list[float]:
    """The result is identical on every machine, because limits and initial positions enter records."""
    values = [entry if isinstance(entry, float) else 0.0 for entry in entries]
    if any(isinstance(entry, str) for entry in entries):
        rows = tuple((entry if isinstance(entry, str) else 0,) for entry in entries)
        evaluator = compile_matrices(((key, rows),), tuple(terms.items()))
        nodes, results = evaluator.entry_nodes[key].ravel(), evaluate_reproducibly(evaluator, key, 0.0)
        for index, entry in enumerate(entries):
            if nodes[index] == TIME_NODE or evaluator.graph.depths[nodes[index]]:
                raise InputError(f"{key}.{index + 1} depends on t: it must be a constant")
            if isinstance(entry, str):
                values[index] = float(results[index, 0])
    if any(map(math.isnan, values)):
        raise InputError(f"{key} contains nan: expected a number")
    return values
