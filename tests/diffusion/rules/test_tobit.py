import numpy as np
import pytest
from reproduce_censored import (
    SHORT_RUN,
    compute_cramer_rao_bound,
    compute_mean_decibels,
    load_scenario,
    measure_final_error,
)

import dcm
from tests.diffusion.file_fixtures import generate_readings, load_file_scenario

PER_NODE_SIGMA = {"estimator.adapt": "tobit-newton", "estimator.sigma": "per-node"}


def test_error_is_near_the_cramer_rao_bound_and_each_sigma_is_recovered():
    scenario = load_scenario(SHORT_RUN | PER_NODE_SIGMA)
    result = dcm.run(scenario)
    assert 0 < compute_mean_decibels(result.error[-100:]) - compute_cramer_rao_bound(scenario) < 2.5
    assert result.estimates[:, -1] == pytest.approx(np.sqrt(scenario.data.noise_variance), rel=0.08)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_estimates_are_equivariant_under_scaling(factor):
    scenario = load_scenario(PER_NODE_SIGMA | {"rounds": 400, "trials": 1})
    scaled_data = {
        "data.response": [factor * h for h in scenario.data.response],
        "data.noise_variance": [factor**2 * variance for variance in scenario.data.noise_variance],
        "data.lower": factor * scenario.data.lower,
    }
    assert dcm.run(dcm.load(scenario, scaled_data)).estimates / factor == pytest.approx(
        dcm.run(scenario).estimates, abs=1e-9
    )


def test_error_does_not_depend_on_the_conditioning_of_the_basis():
    legendre_db, hermite_db = (
        measure_final_error(PER_NODE_SIGMA | {"estimator.basis": basis, "trials": 1})
        for basis in ("legendre", "hermite")
    )
    assert legendre_db == pytest.approx(hermite_db, abs=0.01)


@pytest.mark.parametrize(("forgetting", "is_tracking"), [(0.0, False), (0.02, True)])
def test_forgetting_tracks_a_change_of_sign(forgetting, is_tracking, tmp_path):
    table = generate_readings(10_000)
    table.loc[7500:, "y"] *= -1
    scenario = load_file_scenario(tmp_path, table, {"estimator.forgetting": forgetting}, lower=0, passes=1)
    assert (abs(dcm.run(scenario).summary["coefficients"]["b"] - 2) < 0.2) == is_tracking


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"estimator.taps": 50}, "up to 200 weights"), ({"estimator.forgetting": 0.1}, "too few readings")],
)
def test_invalid_settings_are_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        load_scenario(PER_NODE_SIGMA | overrides)
