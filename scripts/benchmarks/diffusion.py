"""Diffusion: the compiled trials against naive Python peers, how their cost scales, and the compile time."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import padasip  # type: ignore[import-untyped]
from sklearn.svm import OneClassSVM  # type: ignore[import-untyped]

import dcm
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import time_call, time_command
from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.scenario import DiffusionScenario
from dcm.numerics.array_types import FloatArray
from dcm.parallel import count_cores

TRIALS = 200
UNSIGNED = {"signature": "none", "ledger": "none"}
FALSE_DATA = {"attacks.1.kind": "false-data"}
UNATTACKED_LMS = {"attacks": [], "estimator.combine": "uniform"}


def _build_experiment(overrides: dict[str, Any]) -> Experiment:
    scenario = dcm.load("resilient-diffusion", UNSIGNED | overrides)
    assert isinstance(scenario, DiffusionScenario)
    return scenario.experiment


def _fit_sphere(points: FloatArray, caps: FloatArray) -> Callable[[FloatArray], FloatArray]:
    svm = OneClassSVM(gamma=50.0, nu=1 / caps.sum(), tol=1e-10).fit(points, sample_weight=caps)
    rho, a = svm.offset_[0], np.zeros(len(caps))
    a[svm.support_] = svm.dual_coef_[0]
    if not ((a > 1e-9) & (a < caps - 1e-9)).any():  # no point on the surface: the radius is a convention
        scores = svm.score_samples(points)
        rho = (scores[a > 1e-9].max() + scores[a <= 1e-9].min()) / 2
    return lambda probes: 2 * (rho - svm.score_samples(probes))


def run_naive_wsvdd(experiment: Experiment) -> FloatArray:
    """Trial 1 of W-SVDD at poll 1, node by node in numpy and scikit-learn. Returns the final weights."""
    block, graph = TrialInputGenerator(experiment, 0).generate_block(experiment.rounds), experiment.graph
    nodes = range(len(graph.names))
    peers = [experiment.get_neighbours(n)[: graph.peer_counts[n]] for n in nodes]
    other_cluster_peers = [experiment.get_neighbours(n)[graph.peer_counts[n] :] for n in nodes]
    w = np.zeros((len(nodes), experiment.source.inputs))
    memory = [[w[:1].copy()] * 3 for _ in nodes]
    models: dict[int, Callable[[FloatArray], FloatArray]] = {}
    for u, d in zip(block.regressors, block.measurements, strict=True):
        psi = w + 0.03 * (d - (u * w).sum(axis=1))[:, None] * u
        for n in nodes:
            if len(other_cluster_peers[n]):
                psi[n] += 0.03 * 0.02 * (w[other_cluster_peers[n]].mean(axis=0) - w[n])
        for n in nodes:
            received = psi[peers[n]]
            inside = models[n](received) <= 0.05 if n in models else np.zeros(1, bool)
            if 2 * inside.sum() <= len(received):
                points = np.vstack([*memory[n], received])
                caps = np.where(np.arange(len(points)) < len(points) - len(received), 0.36, 0.16)
                models[n] = _fit_sphere(points, caps)
                inside = models[n](received) <= 0.05
            memory[n] = [*memory[n][1:], received[inside] if inside.any() else w[n : n + 1].copy()]
            w[n] = (
                received[inside].mean(axis=0)
                if inside.any()
                else received[((received - w[n]) ** 2).sum(axis=1).argmin()]
            )
    return w


def _measure_rate(experiment: Experiment, trials: int) -> float:
    seconds = time_call(lambda: run_trials(experiment, trials, threads=count_cores()))
    return trials * experiment.rounds * len(experiment.graph.names) / seconds


def _compare_with_peers() -> Iterator[Row]:
    paper = _build_experiment(FALSE_DATA)
    steps = paper.rounds * len(paper.graph.names)
    own_rate, peer_rate = (
        _measure_rate(paper, TRIALS),
        steps / time_call(lambda: run_naive_wsvdd(paper), repeats=1),
    )
    yield Row(
        f"W-SVDD on {count_cores()} cores, random draws included",
        f"{own_rate:,.0f} node-steps/s",
        f"numpy and scikit-learn, one core: {peer_rate:,.0f}",
        format_ratio(own_rate / peer_rate),
    )
    seconds = TRIALS * steps / own_rate
    yield Row(
        "its 200 trials of 2,000 rounds, once compiled",
        f"{seconds:.2f} s",
    )

    lms_experiment = _build_experiment(UNATTACKED_LMS)
    block = TrialInputGenerator(lms_experiment, 0).generate_block(lms_experiment.rounds)
    u, d = block.regressors.reshape(steps, -1), block.measurements.ravel()
    own_rate = _measure_rate(lms_experiment, TRIALS)
    peer_rate = steps / time_call(lambda: padasip.filters.FilterLMS(u.shape[1], mu=0.03, w="zeros").run(d, u))
    yield Row(
        f"diffusion LMS on {count_cores()} cores, random draws included",
        f"{own_rate:,.0f} node-steps/s",
        f"padasip, one core, samples given: {peer_rate:,.0f}",
        format_ratio(own_rate / peer_rate),
    )


def _time_edge_step(nodes: int) -> float:
    topology = {"shape": "geometric", "nodes": nodes}
    experiment = _build_experiment(
        UNATTACKED_LMS | {"topology": topology, "data": {}, "rounds": 2_000_000 // nodes}
    )
    return 1e9 * time_call(lambda: run_trials(experiment)) / (experiment.rounds * len(experiment.graph.edges))


def _measure_peak_megabytes(trials: int) -> float:
    experiment = _build_experiment(UNATTACKED_LMS)
    tracemalloc.start()
    run_trials(experiment, trials)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _measure_scaling(directory: Path) -> Iterator[Row]:
    small, large = _time_edge_step(100), _time_edge_step(10_000)
    yield Row(
        "diffusion LMS on 10,000 nodes, one core",
        f"{large:.1f} ns an edge and round",
        f"on 100 nodes: {small:.1f}",
        format_ratio(large / small),
    )
    small_peak, large_peak = _measure_peak_megabytes(200), _measure_peak_megabytes(800)
    yield Row(
        "peak of the arrays and objects of 800 trials, one core",
        f"{large_peak:.1f} MB",
        f"of 200 trials: {small_peak:.1f} MB",
        format_ratio(large_peak / small_peak),
    )
    seconds = time_command("run", "resilient-diffusion", "--out", directory / "signed").seconds
    yield Row(
        "`dcm run resilient-diffusion`, once compiled",
        f"{seconds:.1f} s",
    )


def _time_short_run(name: str, cache: Path, out: Path) -> tuple[float, bool]:
    """Its duration, and whether it announces a compilation. A longer run compiles nothing more."""
    command = (sys.executable, "-m", "dcm", "run", name, "--set=rounds=20", "--out", out)
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    process = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, "compiling" in process.stderr


def _time_first_run(name: str, directory: Path) -> Row:
    cache = directory / "cache"
    first, is_announced = _time_short_run(name, cache, directory / "first")
    second, compiles_again = _time_short_run(name, cache, directory / "second")
    return Row(
        f"first run of `{name}` after installing",
        f"{first - second:.1f} s of compiling, {'announced' if is_announced else 'UNANNOUNCED'}",
        f"the next run compiles {'AGAIN' if compiles_again else 'nothing'}",
    )


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        yield from _compare_with_peers()
        yield from _measure_scaling(Path(directory))
        for name in ("resilient-diffusion", "censored-diffusion"):
            yield _time_first_run(name, Path(directory, name))
