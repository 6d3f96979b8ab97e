import pytest

import dcm
from tests.diffusion.fixtures import UNSIGNED

SYSTEM = {
    "kind": "diffusion",
    **UNSIGNED,
    "topology": {"shape": "ring", "nodes": 4},
    "data": {"system": "in-span", "response": [1, -0.5], "upper": 0.2, "noise_variance": 0.09},
    "estimator": {"basis": "chebyshev", "taps": 2},
}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "tobit-newton"),
        ({"estimator.combine": "robust-pool"}, "tobit-newton"),
        ({"estimator.combine": "none", "estimator.sigma": "per-node"}, "tobit-newton"),
        ({"estimator.forgetting": 0.01}, "tobit-newton"),
        ({"estimator.step": 0.01}, "cr-dflaf"),
        ({"estimator.probit_step": 0.01}, "cr-dflaf"),
        ({"estimator.taps": 40}, "cr-dflaf"),
        ({"estimator.combine": "median"}, "lms"),
        ({"estimator.step": 0.01, "estimator.coupling": 0.1}, "lms"),
        ({"estimator.adapt": "lms"}, "lms"),
    ],
)
def test_default_rule_models_the_limit_if_the_other_keys_allow_it(overrides, expected):
    scenario = dcm.load(SYSTEM, overrides)
    assert scenario.estimator.adapt == expected
    assert any("ignores data.lower" in text for text in scenario.get_result_warnings({})) == (
        expected == "lms"
    )


def test_system_without_a_limit_defaults_to_lms():
    scenario = dcm.load(SYSTEM | {"data": {"system": "in-span"}})
    assert (scenario.estimator.adapt, scenario.get_result_warnings({})) == ("lms", [])


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("step", -1, "greater than 0"), ("taps", "2", "taps"), ("combine", "metropolos", "metropolis")],
)
def test_invalid_estimator_key_is_named(key, value, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load(SYSTEM, {f"estimator.{key}": value})


def test_default_rule_recovers_the_censored_system():
    summary = dcm.run(SYSTEM).summary
    assert summary["sigma"] == pytest.approx(0.3, rel=0.05)
    assert summary["emse_db"] < -30
