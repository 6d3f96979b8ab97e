"""A live stream: the time from a sample to its verified result, and the memory of a long run."""

import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

import dcm
from benchmarks.result_rows import Row, format_ratio

PERIOD = 0.035
LATENCY_ROUNDS, WARM_UP_ROUNDS, REPEATS = 300, 30, 3
MEMORY_ROUNDS = (2_000, 10_000)
TICK = 5
"""So long that no timeout expires."""


def _create_scenario(**settings: Any) -> dict[str, Any]:
    """`paper`, with its matrices as a stream."""
    table = {
        key: value for key, value in dcm.load("paper").table.items() if key not in ("equation", "rounds")
    }
    return table | {"stream": {"shapes": {"P": [2, 2], "Q": [2, 2]}}} | settings


def _create_sample(index: int) -> dict[str, Any]:
    t, sin, cos = index * PERIOD, math.sin, math.cos
    P = [[3 + sin(2 * t), cos(2 * t)], [-cos(t), 3 + sin(t)]]
    return {"t": t, "P": P, "Q": [[sin(3 * t), cos(2 * t)], [2 * cos(t), sin(2 * t) + 1]]}


def _time_samples(submit_sample: Callable[..., object]) -> float:
    """Return the median seconds of a call, each of which begins after the previous result."""
    durations = []
    for index in range(LATENCY_ROUNDS):
        sample, start_time = _create_sample(index), time.perf_counter()
        submit_sample(**sample)
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations[WARM_UP_ROUNDS:]))


def time_live_round() -> float:
    result = dcm.up(dcm.load("paper", {"rounds": LATENCY_ROUNDS}), pace=0, tick=TICK)
    return float(np.median(result.arrays["latency"][WARM_UP_ROUNDS:]))


def time_api_sample() -> float:
    medians = []
    dcm.up(
        _create_scenario(),
        input=lambda stream: medians.append(_time_samples(stream.submit_sample)),
        tick=TICK,
    )
    return medians[0]


def time_cli_sample() -> float:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "stream.toml").write_text(tomli_w.dumps(_create_scenario()))
        command = [sys.executable, "-m", "dcm", "up", "stream.toml", "--input=-", f"--tick={TICK}"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=directory, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        ) as process:

            def submit_sample(t: float, P: list[list[float]], Q: list[list[float]]) -> None:
                print(t, *P[0], *P[1], *Q[0], *Q[1], sep=",", file=process.stdin, flush=True)
                if not (process.stdout and process.stdout.readline()):
                    raise ChildProcessError(process.communicate()[1])

            columns = [f"{name}_{row}_{column}" for name in "PQ" for row in (1, 2) for column in (1, 2)]
            print("t", *columns, sep=",", file=process.stdin)
            median = _time_samples(submit_sample)
            process.communicate()
    return median


def measure_memory() -> Row:
    pids: dict[str, int | str] = {"`dcm up`, with the source": "self"}
    megabytes: dict[str, list[str]] = {}

    def submit_samples(stream: dcm.Stream) -> None:
        for index in range(MEMORY_ROUNDS[-1]):
            stream.submit_sample(**_create_sample(index))
            for name in ("a1", "w1.1", next(iter(pids))) if index + 1 in MEMORY_ROUNDS else ():
                match = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pids[name]}/status").read_text())
                megabytes.setdefault(name, []).append(f"{int(match[1]) / 1000:.1f}" if match else "?")

    groups = [{"model": model, "workers": 1} for model in ("znn2", "znn4")]
    scenario = _create_scenario(signature="ed25519", groups=groups)
    dcm.up(scenario, input=submit_samples, tick=TICK, started=pids.__setitem__)
    return Row(
        f"a stream of two groups: `RssAnon` after {MEMORY_ROUNDS[0]:,} and {MEMORY_ROUNDS[1]:,} rounds",
        "; ".join(f"{name}: {' and '.join(sizes)} MB" for name, sizes in megabytes.items()),
        "",
        "",
    )


def run_benchmarks() -> Iterator[Row]:
    durations = np.array([(time_live_round(), time_cli_sample(), time_api_sample()) for _ in range(REPEATS)])
    round_duration, *sample_durations = np.median(durations, axis=0)
    for job, duration in zip(("`dcm up --input -`", "`submit_sample`"), sample_durations, strict=True):
        yield Row(
            f"`paper` as a stream, {job}: from a sample to its verified result",
            f"{1000 * duration:.1f} ms",
            f"{1000 * round_duration:.1f} ms: a round of `dcm up paper --pace 0`",
            format_ratio(duration / round_duration),
        )
    yield measure_memory()
