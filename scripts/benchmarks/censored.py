"""Censored diffusion: the compiled rules against per-node numpy loops, and how the cost of a fit scales."""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import erfcx, ndtr

import dcm
from benchmarks.result_rows import Row, format_ratio
from benchmarks.timing import ResourceUsage, time_command
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.engine.trial_inputs import InputBlock, TrialInputGenerator
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.scenario import DiffusionScenario
from dcm.numerics.array_types import FloatArray
from dcm.parallel import count_cores

ROUNDS = 500


def compute_hazard(a: float) -> float:
    return float(np.sqrt(2 / np.pi) / erfcx(-a / np.sqrt(2)))


def _create_mixer(experiment: Experiment) -> Callable[[FloatArray], FloatArray]:
    """Metropolis's rule, one node at a time."""
    peers, mixing_rules = experiment.graph.peer_counts, []
    for node, count in enumerate(peers):
        neighbours = experiment.get_neighbours(node)
        weights = 1 / np.maximum(count, peers[neighbours])
        weights[0] += 1 - weights.sum()
        mixing_rules.append((neighbours, weights))

    def mix_states(states: FloatArray) -> FloatArray:
        flat, mixed = states.reshape(len(states), -1), np.empty((len(states), states[0].size))
        for node, (neighbours, weights) in enumerate(mixing_rules):
            mixed[node] = weights @ flat[neighbours]
        return mixed.reshape(states.shape)

    return mix_states


def run_naive_lms(experiment: Experiment, block: InputBlock) -> FloatArray:
    """Each of these three returns the nodes' final weights, for a lower limit only."""
    mix_states, w, step = (
        _create_mixer(experiment),
        np.zeros(block.regressors.shape[1:]),
        experiment.arguments["step"],
    )
    for regressors, readings in zip(block.regressors, block.measurements, strict=True):
        for k, (u, d) in enumerate(zip(regressors, readings, strict=True)):
            w[k] += step * (d - u @ w[k]) * u
        w = mix_states(w)
    return w


def run_naive_cr_dflaf(experiment: Experiment, block: InputBlock) -> FloatArray:
    mix_states, (_, nodes, size), lower = (
        _create_mixer(experiment),
        block.regressors.shape,
        experiment.source.lower,
    )
    step, probit_step, sigma_step = map(
        experiment.arguments.__getitem__, ("step", "probit_step", "sigma_step")
    )
    state = np.hstack([np.zeros((nodes, 2 * size)), np.ones((nodes, 1))])
    for regressors, readings in zip(block.regressors, block.measurements, strict=True):
        for node_state, u, d in zip(state, regressors, readings, strict=True):
            w, alpha = node_state[:size], node_state[size:-1]
            z = u @ alpha
            probability, density = ndtr(z), np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            error = d - lower - probability * (u @ w) - node_state[-1] * density
            alpha += probit_step * (compute_hazard(z) if d > lower else -compute_hazard(-z)) * u
            w += step * error * probability * u
            node_state[-1] += sigma_step * error * density
        state = mix_states(state)
    state[:, 0] += lower
    return state[:, :size]


def run_naive_tobit(experiment: Experiment, block: InputBlock) -> FloatArray:
    """With one sigma per node."""
    mix_states, (rounds, nodes, size), lower = (
        _create_mixer(experiment),
        block.regressors.shape,
        experiment.source.lower,
    )
    gram = np.zeros((nodes, size + 1, size + 1))
    for n, x in enumerate(np.dstack([block.regressors[: 2 * size], block.measurements[: 2 * size]])):
        gram = mix_states(gram + (x[:, :, None] * x[:, None] - gram) / (n + 1))
    w = np.linalg.solve(gram[:, :size, :size], gram[:, :size, size:])[..., 0]
    variance = gram[:, size, size] - (w * gram[:, size, :size]).sum(axis=1)
    state, eta = gram[:, :size] / variance[:, None, None], np.log(variance) / 2
    border, j = np.column_stack([0 * w, 2 * eta]), np.full(nodes, 2.0)  # a border is c, then q
    for n in range(2 * size, rounds):
        gain = 2 / (4 * size + max(0, n - 20 * size))
        for k, (u, d) in enumerate(zip(block.regressors[n], block.measurements[n], strict=True)):
            v = u / (sigma := np.exp(eta[k]))
            t, is_observed = v @ w[k] - d / sigma, d > lower
            slope = -t if is_observed else -compute_hazard(-t)
            curvature = 1.0 if is_observed else slope * (slope + t)
            added = np.append(curvature * v, curvature * (v @ w[k] - t * eta[k]) + slope)
            full_state = state[k] + np.outer(border[k, :size], border[k] / j[k])
            border[k] += gain * (-t * added - border[k])
            border[k, size] += gain * is_observed * (eta[k] - 1)
            j[k] += gain * (curvature * t * t + is_observed - j[k])
            state[k] = (
                (1 - gain) * full_state
                + np.outer(gain * v, added)
                - np.outer(border[k, :size], border[k] / j[k])
            )
        state = mix_states(state)
        for k in range(nodes):
            w[k] = np.linalg.solve(state[k, :, :size], state[k, :, size])
            eta[k] = (border[k, size] - border[k, :size] @ w[k]) / j[k]
    return w


PEERS = {
    "lms": ("DFLMS", run_naive_lms, 200),
    "cr-dflaf": ("CR-DFLAF", run_naive_cr_dflaf, 200),
    "tobit-newton": ("`tobit-newton`", run_naive_tobit, 40),
}
"""By rule: its label, its peer, and the number of blocks that it runs while the peer runs one."""


def build_experiment(adapt: str, rounds: int) -> Experiment:
    overrides = {"estimator.sigma": "per-node"} if adapt == "tobit-newton" else {}
    scenario = dcm.load("censored-diffusion", {"estimator.adapt": adapt, "rounds": rounds, **overrides})
    assert isinstance(scenario, DiffusionScenario)
    return scenario.experiment


def _compare_with_loops() -> Iterator[Row]:
    for adapt, (name, run_naive, repeats) in PEERS.items():
        experiment = build_experiment(adapt, repeats * ROUNDS)
        block, own_rate, peer_rate = TrialInputGenerator(experiment, 0).generate_block(ROUNDS), 0.0, 0.0

        def run_blocks(trial: Trial, block: InputBlock = block, repeats: int = repeats) -> None:
            for repeat in range(repeats):
                trial.run_block(block._replace(first_round=repeat * ROUNDS))

        for _ in range(3):
            trials, start = [Trial(experiment, 0) for _ in range(count_cores())], time.perf_counter()
            with ThreadPoolExecutor(count_cores()) as pool:
                list(pool.map(run_blocks, trials))
            middle = time.perf_counter()
            run_naive(experiment, block)
            peer_rate = max(peer_rate, block.measurements.size / (time.perf_counter() - middle))
            own_rate = max(own_rate, count_cores() * repeats * block.measurements.size / (middle - start))
        yield Row(
            f"{name}, 21 weights, samples given, on {count_cores()} cores",
            f"{own_rate:,.0f} node-steps/s",
            f"a numpy loop over the nodes, one core: {peer_rate:,.0f}",
            format_ratio(own_rate / peer_rate),
        )


def _time_fit(directory: Path, rows: int) -> ResourceUsage:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 4))
    table = pd.DataFrame(x, columns=list("abcd"))
    table["y"] = (x @ [1, -0.5, 0.3, 0] + rng.standard_normal(rows)).clip(0)
    table["station"] = rng.integers(100, 120, rows)
    table.to_csv(directory / "rows.csv", index=False, float_format="%.4f")
    data = '{file = "rows.csv", target = "y", node = "station", lower = 0}'
    (directory / "fit.toml").write_text(
        f'kind = "diffusion"\nsignature = "none"\nledger = "none"\ndata = {data}'
    )
    return time_command("run", directory / "fit.toml", "--out", directory / str(rows))


def _measure_scaling(directory: Path) -> Iterator[Row]:
    _, small, large = (
        _time_fit(directory, rows) for rows in (1000, 250_000, 1_000_000)
    )  # the first may compile
    for quantity, unit, small_value, large_value in zip(
        ("time", "peak memory"), ("s", "MB"), small, large, strict=True
    ):
        yield Row(
            f"{quantity} to load 1,000,000 rows and fit them until converged",
            f"{large_value:.1f} {unit}",
            f"250,000 rows: {small_value:.1f} {unit}",
            format_ratio(large_value / small_value),
        )


def run_benchmarks() -> Iterator[Row]:
    yield from _compare_with_loops()
    with tempfile.TemporaryDirectory() as directory:
        yield from _measure_scaling(Path(directory))
