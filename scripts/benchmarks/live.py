"""`dcm up paper`: 24 processes on this machine."""

import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import dcm
from benchmarks.lower_bounds import time_signatures
from benchmarks.result_rows import Row
from benchmarks.timing import time_command
from dcm.messages.keys import create_schemes

PERIOD, PERIOD_STEP = 35, 5
"""The paper's period, and the step of the search for the shortest one, in milliseconds."""
MIN_ON_TIME_SHARE = 0.99
REPEATS = 5


class _LiveMeasurement(NamedTuple):
    on_time: float
    median: float
    lower_bound: float
    """Milliseconds for a round's results to be signed, and checked by four aggregators, on one thread."""
    is_as_simulated: bool
    megabytes: dict[str, float]
    """The proportional set size of a1 and w1.1 near the end."""


def _measure_live_run(signature: str, period: float) -> _LiveMeasurement:
    pids: dict[str, int] = {}
    megabytes: dict[str, float] = {}

    def sample_memory(done: int, total: int) -> None:
        # One at a time, since reading a process's size takes as long as its round.
        if name := {total - 100: "a1", total - 50: "w1.1"}.get(done):
            match = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pids[name]}/smaps_rollup").read_text())
            megabytes[name] = int(match[1]) / 1000 if match else math.nan

    scenario = dcm.load("paper", {"signature": signature})
    live = dcm.up(scenario, pace=period / 1000, started=pids.__setitem__, progress=sample_memory)
    simulated = dcm.run(dcm.load(scenario, {"signature": "none", "ledger": "none"}))
    milliseconds, is_same = 1000 * live.arrays["latency"], np.array_equal(live.solution, simulated.solution)
    signing_time, verification_time = time_signatures(
        create_schemes(signature)[0], 1000
    )  # seconds, so milliseconds each
    on_time, lower_bound = float(np.mean(milliseconds <= period)), 20 * (signing_time + 4 * verification_time)
    return _LiveMeasurement(on_time, float(np.median(milliseconds)), lower_bound, is_same, megabytes)


def _format_row(job: str, runs: list[_LiveMeasurement], prefix: str = "") -> Row:
    shares = ", ".join(f"{run.on_time:.1%}" for run in runs)
    agreement = "the simulator's numbers" if all(run.is_as_simulated for run in runs) else "a missed deadline"
    aggregator, worker = (max(run.megabytes[name] for run in runs) for name in ("a1", "w1.1"))
    return Row(
        f"`dcm up paper`, {job}",
        f"on time: {shares}; a round takes {np.median([run.median for run in runs]):.0f} ms",
        f"{np.median([run.lower_bound for run in runs]):.0f} ms: 20 signatures and 80 checks, one thread",
        f"{prefix}{agreement}; {aggregator:.0f} MB an aggregator, {worker:.0f} MB a worker",
    )


def _find_shortest_period(signature: str) -> tuple[float, _LiveMeasurement]:
    """From the paper's period down for as long as it is held, or else up until it is."""
    period: float = PERIOD
    run = _measure_live_run(signature, period)
    if run.on_time >= MIN_ON_TIME_SHARE:
        while (faster := _measure_live_run(signature, period - PERIOD_STEP)).on_time >= MIN_ON_TIME_SHARE:
            period, run = period - PERIOD_STEP, faster
    while run.on_time < MIN_ON_TIME_SHARE:
        period = max(period + PERIOD_STEP, PERIOD_STEP * (run.median // PERIOD_STEP))
        run = _measure_live_run(signature, period)
    return period, run


def run_benchmarks() -> Iterator[Row]:
    runs = [_measure_live_run("dsa", PERIOD) for _ in range(REPEATS)]
    on_time_runs = sum(run.on_time >= MIN_ON_TIME_SHARE for run in runs)
    yield _format_row(f"DSA, a period of {PERIOD} ms", runs, f"held in {on_time_runs} runs of {REPEATS}; ")
    for name in ("DSA", "Ed25519"):
        period, run = _find_shortest_period(name.lower())
        yield _format_row(f"{name}, the shortest period held: {period:g} ms", [run])
    with tempfile.TemporaryDirectory() as temporary_directory:
        seconds = time_command(
            "up", "paper", "--set=rounds=1", "--out", Path(temporary_directory, "run")
        ).seconds
    yield Row("`dcm up paper`, one round: starting and ending", f"{seconds:.1f} s")
