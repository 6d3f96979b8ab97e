"""Time dcm's commands and calls, each against its lower bound or peer. It needs two idle cores."""

import argparse
import compileall
import os
import platform
import re
from importlib import import_module
from pathlib import Path

from dcm.parallel import count_cores

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
PARTS = {
    "znn": "Tracking an equation",
    "robot": "Robot arms",
    "sizes": "Large jobs",
    "diffusion": "Resilient diffusion",
    "censored": "Censored diffusion and data files",
    "federated": "Private data",
    "sweep": "Sweeps",
    "live": "A live consortium",
    "live_stream": "Streams",
    "commands": "Other commands and calls",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument(
        "--write", action="store_true", help="replace the parts' tables in docs/performance.md"
    )
    options = parser.parse_args()
    if unknown_parts := {*options.parts} - {*PARTS}:
        parser.error(f"there is no part {min(unknown_parts)}")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for package in ("dcm", "chain"):  # as pip does when it installs them
        compileall.compile_dir(ROOT / package, quiet=1)
    print(f"{count_cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in options.parts or PARTS:
        lines = ["| job | measured | baseline | ratio |", "|---|---|---|---|"]
        print("", f"## {PARTS[part]}", "", *lines, sep="\n")
        for row in import_module(f"benchmarks.{part}").run_benchmarks():
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
        if options.write:
            section = re.search(rf"## {PARTS[part]}\n\n((?:\|.*\n)*)", page := PAGE.read_text("utf-8"))
            assert section, f"{PAGE} has no heading for {part}"
            PAGE.write_text(
                page[: section.start(1)] + "\n".join(lines) + "\n" + page[section.end(1) :], "utf-8"
            )
