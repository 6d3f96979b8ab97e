"""The URDF files that a scenario can select by name."""

from pathlib import Path
from typing import Any

SHIPPED_ARMS = ("iiwa", "panda", "ur5")

_SHIPPED_DIRECTORY = Path(__file__).parent / "arms"


def extract_shipped_urdfs(equation: dict[str, Any]) -> dict[str, bytes]:
    """Replace the name of each shipped arm in an unvalidated table by a path, and return those files.

    A run directory thus holds the URDF that it ran with, even if a later release ships another.
    """
    files = {}
    for arm in arms if isinstance(arms := equation.get("arms"), list) else ():
        if isinstance(arm, dict) and isinstance(name := arm.get("urdf"), str) and name in SHIPPED_ARMS:
            path = _SHIPPED_DIRECTORY / f"{name}.urdf"
            arm["urdf"], files[str(path)] = str(path), path.read_bytes()
    return files
