"""Install dcm as a user would, from a wheel and from git, then run and audit every built-in scenario.

Each installation is a clean environment outside the checkout, and runs with neither Node nor a compiler on
PATH. On the Python of .python-version every dependency must come as a wheel; a later one may compile some.
The scenarios that need the extra `robot` must ask for it, and run once it is installed, where it has wheels.
The wheel is built from the working tree, while git gives the last commit.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from itertools import product
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
INSTALL_METHODS = ("wheel", "git")
ROUND_COUNTS = {"byzantine": 120, "two-arms": 220}
"""The shortened runs that must be longer, to include an attack."""
EXPECTED_NOTICES = (
    "compiling ",
    "Matplotlib is building the font cache",
    "dcm: audit: ",
    "dcm: report: ",
    "dcm: the run directory publishes ",
)
"""The only lines that a user may see on standard error: notices, and the progress of a slow command."""


class InstallCheckError(Exception):
    pass


def run_command(*command: str | Path, env: Mapping[str, str], cwd: Path) -> subprocess.CompletedProcess[str]:
    process = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    if process.returncode:
        output = process.stdout + process.stderr
        raise InstallCheckError(f"`{' '.join(map(str, command))}` exits with {process.returncode}\n{output}")
    return process


def get_pip_environment(search_path: str) -> dict[str, str]:
    """pip keeps the user's settings, such as an index or a proxy."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return environment | {"PATH": search_path}


def build_wheel(output_directory: Path) -> Path:
    command = (sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", output_directory, ROOT)
    run_command(*command, env=get_pip_environment(str(output_directory)), cwd=output_directory)
    return next(output_directory.glob("*.whl"))


def iterate_dependencies(project: metadata.Distribution, extra: str = "") -> Iterator[metadata.Distribution]:
    """The distributions of this environment that `project` requires, directly or indirectly."""
    queue, visited = [(project, extra)], set()
    for distribution, distribution_extra in queue:
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.marker and not requirement.marker.evaluate({"extra": distribution_extra}):
                continue
            for required_extra in ("", *requirement.extras):
                if (key := (canonicalize_name(requirement.name), required_extra)) not in visited:
                    visited.add(key)
                    queue.append((dependency := metadata.distribution(requirement.name), required_extra))
                    if not required_extra:
                        yield dependency


class Installation:
    """A virtual environment, and the home directory of a user who has never run dcm."""

    def __init__(self, python: str, home: Path, *, with_pip: bool) -> None:
        self.home, self.bin = home, home / "venv" / "bin"
        command = (python, "-m", "venv", *([] if with_pip else ["--without-pip"]), str(self.bin.parent))
        run_command(*command, env=get_pip_environment(os.environ["PATH"]), cwd=ROOT)
        self.site_packages = next(self.bin.parent.glob("lib/python*/site-packages"))
        primary_version = (ROOT / ".python-version").read_text("utf-8").strip()
        self.requires_wheels = self.site_packages.parent.name == f"python{primary_version}"

    def install_package(self, source: str, extra: str = "") -> None:
        if source.startswith("git+") and not extra:
            if not (git := shutil.which("git")):
                raise InstallCheckError("there is no git on PATH")
            (self.bin / "git").symlink_to(git)
        search_path = str(self.bin) if self.requires_wheels else f"{self.bin}{os.pathsep}{os.environ['PATH']}"
        report = self.home / "installed.json"
        command = (
            self.bin / "pip",
            "install",
            "--report",
            report,
            f"dcm[{extra}] @ {source}" if extra else source,
        )
        run_command(*command, env=get_pip_environment(search_path), cwd=self.home)
        # pip's cache may hold a wheel that was compiled earlier, so a successful install is not enough.
        sdists = [
            item["metadata"]["name"]
            for item in json.loads(report.read_text("utf-8"))["install"]
            if not item["requested"] and not item["download_info"]["url"].endswith(".whl")
        ]
        if sdists and self.requires_wheels:
            raise InstallCheckError(f"there is no wheel of {', '.join(sdists)}")

    def install_with_linked_dependencies(self, wheel: str, extra: str = "") -> None:
        """Link the dependencies that the wheel declares, and no others, from this script's environment."""
        command = (
            sys.executable,
            "-m",
            "pip",
            "--python",
            self.bin / "python",
            "install",
            "--no-deps",
            wheel,
        )
        if not extra:
            run_command(*command, env=get_pip_environment(str(self.bin)), cwd=self.home)
        (project,) = metadata.distributions(name="dcm", path=[str(self.site_packages)])
        owners = {
            file.parts[0]: dependency
            for dependency in iterate_dependencies(project, extra)
            for file in dependency.files or ()
        }
        for name in owners.keys() - {
            "..",
            "__pycache__",
            *(path.name for path in self.site_packages.iterdir()),
        }:
            (self.site_packages / name).symlink_to(str(owners[name].locate_file(name)))

    def run_program(self, program: str, *arguments: str) -> str:
        environment = {"PATH": str(self.bin), "HOME": str(self.home)}
        process = run_command(self.bin / program, *arguments, env=environment, cwd=self.home)
        if warnings := [
            line for line in process.stderr.splitlines() if not line.startswith(EXPECTED_NOTICES)
        ]:
            raise InstallCheckError(
                "\n".join([f"`{program} {' '.join(arguments)}` prints warnings", *warnings])
            )
        return process.stdout

    def check_builtins(self, *, full_size: bool) -> list[str]:
        """Return the names of the scenarios that need the extra `robot`."""
        for package in ("dcm", "chain"):
            origin = self.run_program("python", "-c", f"import {package}; print({package}.__file__)").strip()
            if not Path(origin).resolve().is_relative_to(self.site_packages.resolve()):
                raise InstallCheckError(f"{package} comes from {origin}")
        needs_extra = {
            line.split()[0]: "dcm[robot]" in line for line in self.run_program("dcm", "list").splitlines()
        }
        self.check_scenarios([name for name in needs_extra if not needs_extra[name]], full_size=full_size)
        self.run_program("dcm", "report", "paper")
        robot_names = [name for name in needs_extra if needs_extra[name]]
        try:
            self.run_program("dcm", "run", robot_names[0])
        except InstallCheckError as error:
            if "pip install" not in str(error) or "Traceback" in str(error):
                raise
            return robot_names
        raise InstallCheckError(f"{robot_names[0]} runs without the extra robot")

    def check_scenarios(self, names: Iterable[str], *, full_size: bool) -> None:
        for name in names:
            overrides = [] if name == "federated" else [f"--set=rounds={ROUND_COUNTS.get(name, 20)}"]
            overrides += ["--set=trials=2"] if name.endswith("diffusion") else []
            self.run_program("dcm", "run", name, "--out", name, *([] if full_size else overrides))
            if not (output := self.run_program("dcm", "audit", name)).startswith("sound and complete"):
                raise InstallCheckError(f"the audit of {name} prints: {output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", metavar="PYTHON", help="interpreters (default: this one)")
    parser.add_argument("--way", dest="method", choices=INSTALL_METHODS, help="only this installation method")
    parser.add_argument("--full", action="store_true", help="run the built-ins at full size")
    parser.add_argument(
        "--quick", action="store_true", help="only the wheel, on this interpreter and its dependencies"
    )
    options = parser.parse_args()
    if options.quick and (options.pythons or options.method):
        parser.error("--quick takes neither an interpreter nor --way")
    pythons = [
        str(Path(shutil.which(name) or parser.error(f"there is no {name}")).absolute())
        for name in options.pythons or [sys.executable]
    ]
    methods = ["wheel"] if options.quick else [options.method] if options.method else INSTALL_METHODS

    has_failed = False
    with tempfile.TemporaryDirectory() as wheel_directory:
        sources = {
            method: build_wheel(Path(wheel_directory)).as_uri()
            if method == "wheel"
            else f"git+{ROOT.as_uri()}"
            for method in methods
        }
        for python, (method, source) in product(pythons, sources.items()):
            print(f"{python}, from {method}: ", end="", flush=True)
            try:
                with tempfile.TemporaryDirectory() as home:
                    installation = Installation(python, Path(home), with_pip=not options.quick)
                    install = (
                        installation.install_with_linked_dependencies
                        if options.quick
                        else installation.install_package
                    )
                    install(source)
                    robot_names = installation.check_builtins(full_size=options.full)
                    if installation.requires_wheels:
                        install(source, "robot")
                        installation.check_scenarios(robot_names, full_size=options.full)
                print("installs, runs, audits and reports")
            except InstallCheckError as error:
                print(f"FAILED: {error}")
                has_failed = True
    sys.exit(has_failed)


if __name__ == "__main__":
    try:
        main()
    except InstallCheckError as error:
        sys.exit(f"FAILED: {error}")
