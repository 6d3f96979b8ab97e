"""The paper's experiment and its audit, against the cost of their signatures alone, and against peers."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dcm
from benchmarks.flower_baseline import measure_flower_rate
from benchmarks.lower_bounds import time_signatures
from benchmarks.naive_baseline import time_naive_baseline
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import ResourceUsage, format_overrides, time_call, time_command
from dcm.messages.keys import DsaScheme
from dcm.sweeps.direct_run import run_cell_scenario

ROUNDS, WORKERS = 857, 20
UNSIGNED = {"signature": "none", "ledger": "none"}


def _time_run(out: Path, scenario: str = "paper", **overrides: object) -> ResourceUsage:
    """The minimum of three runs. The last run stays in `out`."""
    usages = []
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        usages.append(time_command("run", scenario, *format_overrides(**overrides), "--out", out))
    return min(usages)


def _time_signed_runs(out: Path) -> Iterator[Row]:
    signing_time, verification_time = time_signatures(DsaScheme(), ROUNDS * WORKERS)
    run, lower_bound = _time_run(out), signing_time + verification_time
    baseline = f"{lower_bound:.1f} s: its 17,140 DSA signatures and checks, one thread"
    yield Row("`dcm run paper`", str(run), baseline, format_ratio(run.seconds / lower_bound))
    naive_seconds = time_naive_baseline(ROUNDS)
    baseline = f"{naive_seconds:.0f} s: one web3 `transact()` an aggregator a round, signatures one by one"
    yield Row(
        "the same, against a naive implementation",
        "",
        baseline,
        format_ratio(naive_seconds / run.seconds),
    )
    audit = min(time_command("audit", out) for _ in range(3))
    baseline = f"{verification_time:.1f} s: its DSA checks, one thread"
    yield Row("`dcm audit` of it", str(audit), baseline, format_ratio(audit.seconds / verification_time))
    seconds = min(time_command("audit", out, f"--round={ROUNDS - 1}") for _ in range(3)).seconds
    baseline = f"{audit.seconds:.1f} s: the whole audit"
    yield Row(
        "`dcm audit --round`, its last", f"{seconds:.2f} s", baseline, format_ratio(seconds / audit.seconds)
    )
    gas = json.loads((out / "summary.json").read_text())["gas"] / ROUNDS
    yield Row("gas a round of it", f"{gas:,.0f}", "in batches of 64 rounds or more", "")
    yield Row("`dcm run byzantine`", str(_time_run(out, "byzantine")))
    rate = ROUNDS / _time_run(out, signature="ed25519").seconds
    yield Row("`dcm run paper` with Ed25519", f"{rate:,.0f} rounds/s")


def _time_unsigned_runs(out: Path) -> Iterator[Row]:
    yield Row(
        "`dcm run paper` unsigned", f"{ROUNDS / _time_run(out, **UNSIGNED).seconds:,.0f} rounds/s", "", ""
    )
    scenario = dcm.load("paper", UNSIGNED)
    run_simulator, run_cell = partial(dcm.run, scenario), partial(run_cell_scenario, scenario)
    for job, run, threads, configuration in (
        ("`dcm.run` of that, once imported", run_simulator, None, "with its defaults"),
        ("the same", run_simulator, 1, "with its thread pool cut to one"),
        ("a sweep's cell of that", run_cell, None, "with its defaults"),
    ):
        rate, peer_rate = ROUNDS / time_call(run), measure_flower_rate(threads)
        baseline = (
            f"{peer_rate:,.0f} rounds/s: Flower's FedAvg with 20 clients, once imported, {configuration}"
        )
        yield Row(job, f"{rate:,.0f} rounds/s", baseline, format_ratio(rate / peer_rate))


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield from _time_signed_runs(Path(temporary_directory, "run"))
        yield from _time_unsigned_runs(Path(temporary_directory, "run"))
