"""A robot step, and the `two-arms` run against the cost of its signatures alone."""

import csv
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dcm
from benchmarks.lower_bounds import time_signatures
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import time_call, time_command
from benchmarks.tracking_cases import ARM_CASES
from dcm.messages.keys import DsaScheme
from dcm.znn.round_state import RoundState
from dcm.znn.scenario import ZnnScenario
from dcm.znn.workload import ZnnWorkload


def time_step(case_name: str, model: str) -> float:
    """The mean seconds in which a worker builds, solves and checks its systems, along the case's path."""
    solutions = dcm.run(ARM_CASES[case_name].build_scenario(model)).solution
    scenario = ARM_CASES[case_name].build_scenario(model)
    assert isinstance(scenario, ZnnScenario)
    setup = ZnnWorkload(scenario).setup

    def compute_steps() -> list[bytes]:
        return [
            RoundState(setup, index, X, {}).get_system(1).packed_step for index, X in enumerate(solutions, 1)
        ]

    return time_call(compute_steps) / len(solutions)


def count_results(run_directory: Path) -> int:
    """A worker signs one result in each round, until it is silenced."""
    round_count = json.loads((run_directory / "summary.json").read_text())["rounds"]
    with (run_directory / "nodes.csv").open(newline="") as file:
        workers = [node for node in csv.DictReader(file) if node["role"] == "worker"]
    return sum(int(node["silenced"]) + 1 if node["silenced"] else round_count for node in workers)


def run_benchmarks() -> Iterator[Row]:
    for job, case_name in ("a znn5 step for one arm", "loop"), ("the same at velocity limits", "velocity"):
        milliseconds = 1000 * time_step(case_name, "znn5")
        yield Row(job, f"{milliseconds:.2f} ms")
    with tempfile.TemporaryDirectory() as directory:
        run = min(time_command("run", "two-arms", "--out", Path(directory, str(index))) for index in range(3))
        result_count = count_results(Path(directory, "0"))
    lower_bound = sum(time_signatures(DsaScheme(), result_count))
    baseline = f"{lower_bound:.1f} s: its {result_count:,} DSA signatures and checks, one thread"
    yield Row("`dcm run two-arms`", str(run), baseline, format_ratio(run.seconds / lower_bound))
