import numpy as np
import pytest

import dcm


@pytest.mark.parametrize("basis", ["trigonometric", "legendre", "chebyshev", "hermite"])
def test_moments_match_sampled_regressors(basis):
    source = dcm.load("censored-diffusion", {"estimator.basis": basis}).experiment.source
    u = source.open_stream(np.random.default_rng(0))(5000).regressors.reshape(-1, 21)
    for exact, sampled in zip(source.moments, (u.T @ u, u.T * (u * u).sum(axis=1) @ u), strict=True):
        assert np.linalg.norm(sampled / len(u) - exact) < 0.03 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.upper": -0.6}, "data: lower = -0.5 must be below upper = -0.6"),
        ({"data.lower": 50}, "censor every reading"),
        ({"data.system": None}, "require a file, or a system"),
    ],
)
def test_invalid_settings_are_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load("censored-diffusion", overrides)
