"""Diffusion LMS against padasip and against closed forms."""

import math

import numpy as np
import padasip
import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.engine.trial_inputs import TrialInputGenerator
from tests.diffusion.fixtures import build_experiment


def test_single_node_matches_padasip():
    experiment = build_experiment(
        topology={"shape": "ring", "nodes": 1}, data={}, attacks=[], estimator__combine="uniform", rounds=500
    )
    block, trial = TrialInputGenerator(experiment, 0).generate_block(500), Trial(experiment, 0)
    reference = padasip.filters.FilterLMS(3, mu=0.03, w="zeros")
    weight_history = reference.run(block.measurements[:, 0], block.regressors[:, 0])[2]
    trial.run_until(500)
    assert trial.arrays.estimates[0] == pytest.approx(reference.w, abs=1e-14)
    expected_errors = ((weight_history[1:] - experiment.source.truth) ** 2).sum(axis=1)
    assert trial.accumulator.errors[:-1, 0] == pytest.approx(expected_errors)


def compute_steady_state(experiment):
    """Return the bias (eq. 35) and MSD in dB of attack-free multitask diffusion LMS, for a small step."""
    graph, source = experiment.graph, experiment.source
    step, coupling = experiment.estimator.step, experiment.estimator.coupling
    identity = np.eye(len(graph.names))
    adjacency = identity.copy()
    adjacency[*graph.edges.T] = adjacency[*graph.edges.T[::-1]] = 1
    is_same_cluster = graph.clusters[:, None] == graph.clusters
    combination, inter_cluster = adjacency * is_same_cluster, adjacency * ~is_same_cluster
    if experiment.estimator.combine == "metropolis":
        combination = (combination - identity) / np.maximum.outer(combination.sum(1), combination.sum(1))
        combination += np.diag(1 - combination.sum(1))
    combination /= combination.sum(axis=1, keepdims=True)
    inter_cluster += np.diag(inter_cluster.sum(1) == 0)
    laplacian = identity - inter_cluster / inter_cluster.sum(axis=1, keepdims=True)
    transition = combination @ (identity - step * (np.diag(source.input_variance) + coupling * laplacian))
    bias = step * coupling * np.linalg.solve(transition - identity, combination @ laplacian @ source.truth)
    noise = step**2 * combination @ np.diag(source.input_variance * source.noise_variance) @ combination.T
    covariance = np.linalg.solve(np.eye(identity.size) - np.kron(transition, transition), noise.ravel())
    variance = source.inputs * covariance.reshape(identity.shape).trace()
    return bias, 10 * math.log10((variance + (bias**2).sum()) / len(identity))


@pytest.mark.parametrize(
    ("combine", "coupling"), [("uniform", 0.0), ("uniform", 0.02), ("uniform", 0.5), ("metropolis", 0.5)]
)
def test_steady_state_msd_matches_the_closed_form(combine, coupling):
    experiment = build_experiment(attacks=[], estimator__combine=combine, estimator__coupling=coupling)
    _, expected_db = compute_steady_state(experiment)
    assert run_trials(experiment, 200).compute_summary()["msd_db"] == pytest.approx(expected_db, abs=0.15)


@pytest.mark.parametrize(
    ("overrides", "tolerance"), [({"data.noise_variance": 0}, 0.01), ({"estimator.coupling": 0.5}, 0.04)]
)
def test_bias_matches_equation_35(overrides, tolerance):
    experiment = build_experiment(overrides, attacks=[], estimator__combine="uniform")
    expected_bias, _ = compute_steady_state(experiment)
    bias = run_trials(experiment, 200).steady_estimates - experiment.source.truth
    assert np.linalg.norm(bias - expected_bias) < tolerance * np.linalg.norm(expected_bias)


def test_msd_without_cooperation_is_that_of_lms():
    experiment = build_experiment(attacks=[], estimator__combine="none", estimator__coupling=0.0)
    source = experiment.source
    node_msd = 0.03 * 3 * source.noise_variance / (2 - 0.03 * source.input_variance * 5)
    summary = run_trials(experiment, 100).compute_summary()
    assert summary["msd_db"] == pytest.approx(10 * math.log10(node_msd.mean()), abs=0.15)
    assert summary["load"] == 1 / 2000  # every neighbour is polled in the first round


@pytest.mark.parametrize(
    ("scenario", "step", "message"),
    [
        ("resilient-diffusion", 1.7, r"step = 1.7 is outside the stable range.*1.613"),
        ("resilient-diffusion", 0, "step: input should be greater than 0"),
        ("censored-diffusion", 2.1, "outside the stable range"),
    ],
)
def test_step_outside_the_stable_range_is_rejected(scenario, step, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(scenario, {"estimator.step": step})
