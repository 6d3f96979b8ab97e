"""Runs Flower in an environment of its own."""

import os
import subprocess

from benchmarks.peer_environment import BENCHMARK_DIRECTORY, create_environment

FLOWER_REQUIREMENT = "flwr==1.42.0"


def measure_flower_rate(threads: int | None = None) -> float:
    """Rounds per second of FedAvg with 20 clients and a 2×2 array; see flower_fedavg.py.

    `threads` replaces the default size of its thread pool. For clients this light, 1 is the fastest.
    """
    command = [
        str(create_environment(FLOWER_REQUIREMENT)),
        "-I",
        str(BENCHMARK_DIRECTORY / "flower_fedavg.py"),
        *([str(threads)] if threads else []),
    ]
    settings = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    return float(subprocess.check_output(command, env=os.environ | settings))
