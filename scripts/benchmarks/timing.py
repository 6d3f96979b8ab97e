"""Times a call, or a whole `dcm` process."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

# A process inherits the peak memory of its parent, so the parent must be small.
_TIMER_PROGRAM = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "dcm", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class ResourceUsage(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def time_call(function: Callable[[], object], repeats: int = 3) -> float:
    """The minimum duration in seconds. Only the first call can have to import or compile."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def time_command(*arguments: object) -> ResourceUsage:
    """The wall time and peak memory of `dcm ARGUMENTS` in a new process, which must succeed."""
    command = [sys.executable, "-c", _TIMER_PROGRAM, *map(str, arguments)]
    seconds, peak_memory = subprocess.check_output(command).split()
    return ResourceUsage(float(seconds), int(peak_memory) / (1e6 if sys.platform == "darwin" else 1e3))


def format_overrides(**overrides: object) -> list[str]:
    return [f"--set={key}={value}" for key, value in overrides.items()]
