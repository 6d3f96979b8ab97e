"""A sweep on two cores against one, and a cell against the bare run.

The sweeps are whole commands, with their start-up, tables and report. The bare run has none of those.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dcm
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import time_command
from dcm.sweeps.direct_run import run_cell_scenario

SCREENS = ("cluster", "verify")
SEEDS = 10
CELLS = len(SCREENS) * SEEDS


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        first_bare_seconds = _time_bare_run()
        one_core_seconds = _time_sweep(1, Path(temporary_directory, "one"))
        bare_seconds = (first_bare_seconds + _time_bare_run()) / 2
        two_core_seconds = _time_sweep(2, Path(temporary_directory, "two"))
    yield Row(
        f"sweep of `paper`, {CELLS} cells, on two cores",
        f"{two_core_seconds:.1f} s",
        f"{one_core_seconds:.1f} s on one core",
        format_ratio(two_core_seconds / one_core_seconds),
    )
    yield Row(
        "a cell of that sweep, on one core",
        f"{one_core_seconds / CELLS:.2f} s",
        f"{bare_seconds:.2f} s for the bare unsigned run",
        format_ratio(one_core_seconds / CELLS / bare_seconds),
    )


def _time_sweep(core_count: int, out: Path) -> float:
    grid = ("--vary", f"aggregation.screen={','.join(SCREENS)}", "--seeds", SEEDS)
    with _restrict_cores(core_count):
        return time_command("sweep", "paper", *grid, "--jobs", core_count, "--out", out).seconds


def _time_bare_run() -> float:
    unsigned = {"signature": "none", "ledger": "none"}
    scenarios = [dcm.load("paper", unsigned | {"aggregation.screen": screen}) for screen in SCREENS]
    dcm.run(dcm.load(scenarios[0], {"rounds": 10}))  # imports
    start = time.perf_counter()
    for scenario in scenarios:
        run_cell_scenario(scenario)
    return (time.perf_counter() - start) / len(scenarios)


@contextmanager
def _restrict_cores(core_count: int) -> Iterator[None]:
    """Without this, the sweep's own process would work on a spare core beside its one job."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cores)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed_cores)
