"""The commands and calls that no other part times, on small and large inputs."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import dcm
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import time_call, time_command

TINY_SCENARIO = {"kind": "znn", "rounds": 10, "equation": {"P": [["2+sin(t)"]], "Q": ["cos(t)"]}}


def _format_row(job: str, seconds: float, lower_bound: float, baseline_name: str) -> Row:
    return Row(
        job, f"{seconds:.2f} s", f"{lower_bound:.2f} s: {baseline_name}", format_ratio(seconds / lower_bound)
    )


def _time_setup_commands(unused_paths: Iterator[Path]) -> Iterator[Row]:
    interpreter_seconds = time_call(partial(subprocess.run, [sys.executable, "-c", ""], check=True))
    lower_bound = f"{interpreter_seconds:.2f} s: the bare interpreter"
    for name in ("--help", "list"):
        seconds = min(time_command(name).seconds for _ in range(5))
        yield Row(f"`dcm {name}`", f"{seconds:.2f} s", lower_bound)
    large_group = '--set=groups=[{model="znn1",workers=1000}]'
    for job, command in {
        "`dcm init paper`": ("init", "paper"),
        "`dcm consortium key`": ("consortium", "key"),
        "`dcm consortium init paper`": ("consortium", "init", "paper", "--out"),
        "`dcm consortium init`, 1,000 workers": ("consortium", "init", "paper", large_group, "--out"),
    }.items():
        yield Row(job, f"{time_command(*command, next(unused_paths)).seconds:.2f} s", lower_bound, "")


def _time_run_commands(title: str, scenario: tuple[str, ...], node: str, directory: Path) -> Iterator[Row]:
    run, audit = (
        time_command("run", *scenario, "--out", directory).seconds,
        time_command("audit", directory).seconds,
    )
    yield _format_row(f"`dcm audit`, {title}", audit, run, "its run")
    yield _format_row(f"`dcm show`, {title}", time_command("show", directory).seconds, audit, "its audit")
    seconds = time_command("show", directory, "--node", node).seconds
    yield _format_row(f"`dcm show --node`, {title}", seconds, audit, "its audit")
    yield _format_row(f"`dcm report`, {title}", time_command("report", directory).seconds, audit, "its audit")
    yield _format_row(
        f"`dcm reproduce`, {title}", time_command("reproduce", directory).seconds, run, "its run"
    )


def _time_api_calls(unused_paths: Iterator[Path]) -> Iterator[Row]:
    dcm.run(TINY_SCENARIO, directory := next(unused_paths))
    calls: dict[str, Callable[[], object]] = {
        "`dcm.load` of a 1×1 equation with 10 rounds": lambda: dcm.load(TINY_SCENARIO),
        "`dcm.run` of it": lambda: dcm.run(TINY_SCENARIO, next(unused_paths)),
        "`dcm.run` of it, unsigned and without a directory": lambda: dcm.run(
            TINY_SCENARIO | {"signature": "none", "ledger": "none"}
        ),
        "`dcm.audit` of it": lambda: dcm.audit(directory),
        "`dcm.show` of it": lambda: dcm.show(directory),
        "`dcm.analyse` of `censored-diffusion`": lambda: dcm.analyse("censored-diffusion"),
    }
    for job, call in calls.items():
        yield Row(f"{job}, once imported", f"{1000 * time_call(call):.1f} ms")


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        unused_paths = (Path(temporary_directory, str(number)) for number in count())
        yield from _time_setup_commands(unused_paths)
        # Fills the caches of numba and matplotlib.
        time_command(
            "run", "resilient-diffusion", "--set=rounds=10", "--out", warmup_directory := next(unused_paths)
        )
        time_command("report", warmup_directory)
        yield from _time_run_commands(
            "10 rounds of `paper`", ("paper", "--set=rounds=10"), "w1.2", next(unused_paths)
        )
        yield from _time_run_commands("`paper`", ("paper",), "w1.2", next(unused_paths))
        yield from _time_run_commands(
            "500 rounds of `resilient-diffusion`",
            ("resilient-diffusion", "--set=rounds=500"),
            "n2",
            next(unused_paths),
        )
        yield from _time_api_calls(unused_paths)
