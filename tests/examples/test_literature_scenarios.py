"""The example scenarios reproduce published results on the inverse of a rotation, without a plug-in."""

from pathlib import Path

import numpy as np
import pytest

import dcm
from tests.support.runs import run_unsigned

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def run_example(name, **overrides):
    return run_unsigned(EXAMPLES_DIRECTORY / f"{name}.toml", **overrides)


def test_taylor_has_order_3():
    periods = [0.04, 0.02, 0.01]
    errors = [run_example("taylor", period=period).summary["mae"] for period in periods]
    assert np.polyfit(np.log(periods), np.log(errors), 1)[0] == pytest.approx(3.0, abs=0.01)


def test_taylor_is_stable_below_gain_1():
    result = run_example("taylor", groups__1__gain=0.97)
    assert result.summary["status"] == "complete"
    assert not result.warnings
    amplitudes = result.error.reshape(4, -1).max(axis=1)
    assert (amplitudes[1:] < 0.85 * amplitudes[:-1]).all()
    with pytest.raises(dcm.Stopped, match=r"diverged.*gain is 1.03.*must be below 1$"):
        run_example("taylor", groups__1__gain=1.03)


@pytest.mark.parametrize(
    ("variant", "expected_error"),
    [
        ("znn1, constant", 0.2),
        ("integral, constant", 0.0),
        ("integral, ramp", 2 / 25),
        ("double-integral, ramp", 0.0),
    ],
)
def test_integrals_remove_disturbances(variant, expected_error):
    result = run_example("disturbance", variant=variant)
    assert result.summary["mae"] == pytest.approx(expected_error, rel=0.005, abs=1e-5)
    assert not result.warnings


def test_sign_bi_power_settles_within_its_finite_time_bound():
    exponent, gamma = 0.5, 10
    bound = 2 / (gamma * (1 - exponent))
    assert run_example("finite-time").summary["settling_time"] < bound
    linear = run_example("finite-time", groups__1__activation="linear", duration=bound, steady_state_start=0)
    assert "settling_time" not in linear.summary
