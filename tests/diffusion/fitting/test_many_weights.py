import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import dcm
from dcm.diffusion import scenario as diffusion_scenario
from dcm.diffusion.engine.trial import Trial
from dcm.diffusion.fitting.verdict import describe_verdict
from dcm.scenarios.loading import build_scenario, read_source
from tests.diffusion.file_fixtures import load_file_scenario


def generate_wide_table(row_count, weight_count):
    random = np.random.default_rng(weight_count)
    x = random.standard_normal((row_count, weight_count - 1)).round(4)
    y = x @ random.normal(0, 0.2, weight_count - 1) + random.standard_normal(row_count)
    return pd.DataFrame(x).add_prefix("x").assign(y=y.round(4))


def maximise_likelihood(table, lower):
    """Return the weights and sigma, by L-BFGS in the parameters (w / sigma, 1 / sigma)."""
    is_censored = (table.y <= lower).to_numpy()
    rows = np.column_stack([np.ones(len(table)), table.drop(columns="y"), -table.y.clip(lower)])

    def compute_cost(parameters):
        t, uncensored_count = rows @ parameters, (~is_censored).sum()
        log_likelihood = np.where(is_censored, norm.logcdf(-t), norm.logpdf(t)).sum()
        gradient = np.where(is_censored, np.exp(norm.logpdf(t) - norm.logcdf(-t)), t) @ rows
        gradient[-1] -= uncensored_count / parameters[-1]
        return -log_likelihood - uncensored_count * np.log(parameters[-1]), gradient

    start = np.append(np.zeros(rows.shape[1] - 1), 1.0)
    bounds = [(None, None)] * (len(start) - 1) + [(1e-3, None)]
    optimum = minimize(compute_cost, start, jac=True, bounds=bounds, tol=1e-14).x
    return optimum[:-1] / optimum[-1], 1 / optimum[-1]


@pytest.mark.parametrize(
    ("row_count", "weight_count", "lower"),
    [(70, 50, -99), (900, 50, 0.5), (1500, 150, -0.5), (500, 200, -99)],
)
def test_wide_fit_converges_to_the_maximum_likelihood(row_count, weight_count, lower, tmp_path):
    table = generate_wide_table(row_count, weight_count)
    summary = dcm.run(load_file_scenario(tmp_path, table, lower=lower)).summary
    weights, sigma = maximise_likelihood(table, lower)
    errors = np.array(list(summary["batch"]["standard_errors"].values()))
    assert summary["converged"]
    assert (abs(list(summary["coefficients"].values()) - weights) / errors).max() < 0.025
    assert abs(summary["sigma"] - sigma) < 0.025 * summary["batch"]["sigma_standard_error"]


def test_format_1_solves_every_round_as_fixed_passes_do(tmp_path):
    def run_trial(scenario):
        trial = Trial(scenario.experiment, 0)
        trial.run_until(200)
        return trial.arrays.estimates

    current = load_file_scenario(tmp_path, generate_wide_table(100, 35))
    released = build_scenario(*read_source(current), stored_format=1)
    expected = run_trial(dcm.load(current, {"data.passes": 10}))
    np.testing.assert_array_equal(run_trial(released), expected)
    assert not np.array_equal(run_trial(current), expected)


def test_default_pass_limit_stays_within_the_traffic_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(diffusion_scenario, "FIT_TRAFFIC_BUDGET", 10**6)
    monkeypatch.setattr(diffusion_scenario, "MAX_TRAFFIC", 10**7)
    assert 9 * 10**6 < load_file_scenario(tmp_path, generate_wide_table(100, 35)).total_traffic <= 10**7


@pytest.mark.parametrize(
    ("row_count", "overrides", "advice"),
    [
        (40, {}, "use fewer inputs or more rows, since 40 uncensored rows barely determine 35 weights"),
        (100, {}, "set data.passes above"),
        (100, {"topology.nodes": 50}, "use fewer nodes or more edges"),
    ],
)
def test_advice_at_the_pass_limit_names_the_cause(row_count, overrides, advice, tmp_path):
    experiment = load_file_scenario(tmp_path, generate_wide_table(row_count, 35), overrides).experiment
    assert f"data.passes: {advice}" in describe_verdict(
        {"verdict_code": "pass-limit"}, experiment, experiment.source
    )
