import numpy as np
import pytest
from reproduce_censored import load_scenario, run_cell
from scipy import stats

import dcm
from dcm.diffusion.rules.cr_dflaf import compute_interval_ratios


@pytest.mark.parametrize(("a", "b"), [(-1.0, 0.5), (0.2, 3.0), (-60.0, -59.0), (50.0, 50.1)])
def test_interval_ratios_are_truncated_normal_densities(a, b):
    assert compute_interval_ratios(a, b) == pytest.approx(stats.truncnorm(a, b).pdf([a, b]), rel=1e-9)


@pytest.mark.parametrize(
    ("system", "basis", "expected_db"),
    [("in-span", "legendre", [-12.2, -35.3]), ("loudspeaker", "trigonometric", [-13.8, -27.7])],
)
def test_censoring_biases_dflms_but_not_cr_dflaf(system, basis, expected_db):
    levels = [run_cell(system, basis, adapt, 30, 1).summary["emse_db"] for adapt in ("lms", "cr-dflaf")]
    assert levels == pytest.approx(expected_db, abs=0.7)


@pytest.mark.parametrize(("lower", "upper"), [(-0.5, None), (None, 0.45), (-0.63, 0.59)])
def test_sigma_is_recovered_with_either_limit_or_both(lower, upper):
    overrides = {"data.lower": lower, "data.upper": upper, "data.noise_variance": 0.04, "trials": 1}
    summary = dcm.run(load_scenario(overrides)).summary
    assert summary["sigma"] == pytest.approx(0.2, rel=0.06)
    assert summary["emse_db"] < -34


def test_per_node_sigma_is_recovered():
    scenario = load_scenario({"estimator.sigma": "per-node", "trials": 1, "rounds": 30_000})
    sigmas = dcm.run(scenario).steady_estimates[:, -1]
    assert sigmas == pytest.approx(np.sqrt(scenario.data.noise_variance), rel=0.25)


def test_uncensored_data_is_rejected():
    with pytest.raises(dcm.InputError, match=r"set data\.lower or data\.upper"):
        load_scenario({"data.lower": None})
