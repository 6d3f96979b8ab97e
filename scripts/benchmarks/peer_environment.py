"""Peers run in environments of their own, which are created in .tools/ on first use."""

import subprocess
import venv
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TOOLS_DIRECTORY = BENCHMARK_DIRECTORY.parents[1] / ".tools"


def create_environment(*requirements: str) -> Path:
    """Return the interpreter of an environment with these packages."""
    directory = TOOLS_DIRECTORY / "-".join(requirements).replace("==", "-")
    python, marker_file = directory / "bin" / "python", directory / "installed"
    if not marker_file.exists():
        venv.create(directory, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", *requirements], check=True)
        marker_file.touch()
    return python
