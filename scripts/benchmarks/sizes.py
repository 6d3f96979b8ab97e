"""Many workers, many aggregators, a large P and a long run."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tomli_w

from benchmarks.lower_bounds import time_signatures, time_solves
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import ResourceUsage, format_overrides, time_command
from dcm.messages.keys import DsaScheme

GROUPS, WORKERS = 4, 20


def _format_groups(count: int, workers: int) -> str:
    return "[" + ",".join(f'{{model="znn{k % 4 + 1}",workers={workers}}}' for k in range(count)) + "]"


def _time_run_and_audit(
    temporary_directory: Path, scenario: str | Path, **overrides: object
) -> tuple[ResourceUsage, ResourceUsage, Path]:
    """The usage of the run and of its audit, and the run directory."""
    out = Path(tempfile.mkdtemp(dir=temporary_directory), "run")
    return (
        time_command("run", scenario, *format_overrides(**overrides), "--out", out),
        time_command("audit", out),
        out,
    )


def _compare_tenfold(
    job: str,
    large: tuple[ResourceUsage, ResourceUsage],
    small_job: str,
    small: tuple[ResourceUsage, ResourceUsage],
) -> Iterator[Row]:
    for name, long, short in zip(("run", "audit"), large, small, strict=True):
        ratio = format_ratio(long.seconds / short.seconds)
        yield Row(f"`dcm {name}`, {job}", str(long), f"{short}: {small_job}", ratio)


def _time_many_nodes(temporary_directory: Path) -> Iterator[Row]:
    small, large = (
        _time_run_and_audit(temporary_directory, "paper", groups=_format_groups(GROUPS, size), rounds=50)
        for size in (25, 250)
    )
    yield from _compare_tenfold("1,000 workers, 50 rounds", large[:2], "100 workers", small[:2])
    run, audit, _ = _time_run_and_audit(
        temporary_directory, "paper", groups=_format_groups(16, 5), rounds=200
    )
    signing_time, verification_time = time_signatures(DsaScheme(), 16 * 5 * 200)
    for name, usage, lower_bound in (
        ("run", run, signing_time + verification_time),
        ("audit", audit, verification_time),
    ):
        baseline = f"{lower_bound:.1f} s: its DSA operations, one thread"
        job = f"`dcm {name}`, 16 aggregators, 80 workers, 200 rounds"
        yield Row(job, str(usage), baseline, f"{usage.seconds / lower_bound:.2f}×")


def _write_scenario(temporary_directory: Path, size: int, form: str) -> Path:
    rng = np.random.default_rng(0)
    sinusoids = [f"cos({speed:.3f}*t+{phase:.3f})" for speed, phase in rng.uniform(0.5, 2, (100, 2))]
    P = np.char.add(np.where(np.eye(size), f"{2 * size}+", ""), rng.choice(sinusoids, (size, size))).tolist()
    file, Q = temporary_directory / "large.toml", rng.choice(sinusoids, size).tolist()
    equation = {"form": form, "P": P} | ({} if form == "inverse" else {"Q": Q})
    file.write_text(tomli_w.dumps({"kind": "znn", "equation": equation}))
    return file


def _time_large_solution(temporary_directory: Path, rounds: int = 192) -> Iterator[Row]:
    for size in 22, 100:
        run, _, out = _time_run_and_audit(
            temporary_directory, _write_scenario(temporary_directory, size, "inverse"), rounds=rounds
        )
        copies = (out / "evidence" / "rounds.bin").stat().st_size / (rounds * 8 * size**2)
        gas = json.loads((out / "summary.json").read_text())["gas"] / rounds
        lower_bound = sum(time_signatures(DsaScheme(), WORKERS * rounds, 8 * size**2 + 90))
        yield Row(
            f"`dcm run`, a {size}×{size} inverse, {rounds} rounds",
            f"{run}; a round has {copies:.1f} copies of X in the evidence, and takes {gas:,.0f} gas",
            f"{lower_bound:.1f} s: its DSA operations, one thread",
            format_ratio(run.seconds / lower_bound),
        )


def _time_large_matrix(temporary_directory: Path, size: int = 200, rounds: int = 857) -> Iterator[Row]:
    file = _write_scenario(temporary_directory, size, "linear")
    run, audit, _ = _time_run_and_audit(temporary_directory, file, rounds=rounds)
    signing_time, verification_time = time_signatures(DsaScheme(), WORKERS * rounds, 8 * size + 90)
    lower_bound = signing_time + verification_time + time_solves(size, GROUPS * rounds)
    baseline = f"{lower_bound:.1f} s: its DSA operations and one solve a group and round, one thread"
    job = f"a {size}×{size} P, {rounds} rounds"
    yield Row(f"`dcm run`, {job}", str(run), baseline, format_ratio(run.seconds / lower_bound))
    baseline = f"{verification_time:.1f} s: its DSA checks, one thread"
    yield Row(f"`dcm audit`, {job}", str(audit), baseline, f"{audit.seconds / verification_time:.2f}×")


def _time_long_run(temporary_directory: Path) -> Iterator[Row]:
    short, long = (
        _time_run_and_audit(
            temporary_directory, "paper", signature="ed25519", groups=_format_groups(GROUPS, 1), rounds=size
        )
        for size in (10_000, 100_000)
    )
    yield from _compare_tenfold("100,000 rounds, 4 workers, Ed25519", long[:2], "10,000 rounds", short[:2])
    for job, flags in ("`dcm show` of them", ()), ("`dcm show --round`, the last", ("--round=99999",)):
        yield Row(job, f"{time_command('show', long[2], *flags).seconds:.2f} s")


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temporary_directory:
        for benchmark in (_time_many_nodes, _time_large_matrix, _time_large_solution, _time_long_run):
            yield from benchmark(Path(temporary_directory))
