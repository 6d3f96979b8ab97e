"""The keys that papers write in place of gains and rounds."""

import tomllib

import numpy as np
import pytest

import dcm
from tests.support.runs import run_unsigned

GAMMAS = {"gamma": 10, "integral_gamma": 100, "double_integral_gamma": 1000}


def test_gammas_and_duration_equal_their_gains_and_rounds():
    gains = {"gain": 0.625, "integral_gain": 0.625**2, "double_integral_gain": 0.625**3}
    actual, expected = (
        run_unsigned(groups=[{"model": "double-integral", "workers": 1, **table}], period=0.0625, **length)
        for table, length in [(GAMMAS, {"duration": 1.01}), (gains, {"rounds": 16})]
    )
    assert actual.solution.tolist() == expected.solution.tolist()


def test_stored_scenario_keeps_the_given_keys_when_its_period_changes():
    table = tomllib.loads(dcm.load("paper", {"duration": 2, "groups.2.gamma": 10}).to_toml().decode())
    assert "rounds" not in table
    assert "gain" not in table["groups"][1]
    scenario = dcm.load(table, {"period": 0.01})
    assert (scenario.rounds, scenario.groups[1].gain) == (200, 0.1)
    scenario = dcm.load(table, {"rounds": 5, "groups.2.gain": 0.25})
    assert (scenario.rounds, scenario.duration, scenario.groups[1].gain) == (5, None, 0.25)


def test_sweep_varies_the_period_at_fixed_gamma_and_duration(dcm_command, no_report, tmp_path):
    options = [
        "--set=equation={P=1, Q=1}",
        "--set=duration=0.4",
        '--set=groups=[{model="znn1", workers=1, gamma=5}]',
        "--seeds=1",
    ]
    exit_code, output = dcm_command("sweep", "paper", *options, "--vary=period=0.1,0.05", "--out=sweep")
    assert exit_code == 0, output
    table = np.genfromtxt(tmp_path / "sweep/results.csv", delimiter=",", names=True)
    expected = [np.mean(0.5 ** np.arange(1, 5)), np.mean(0.75 ** np.arange(1, 9))]
    assert table["mae"] == pytest.approx(expected)


def test_duration_applies_to_recorded_samples():
    equation = {"P": lambda t: np.eye(1), "Q": lambda t: np.array([[1 + t]])}
    assert run_unsigned(equation=equation, period=0.5, duration=3).summary["rounds"] == 6


def test_plugin_keeps_its_own_gamma_and_can_take_gamma_for_a_required_gain(plugin):
    plugin(
        "@dcm.model\ndef both(now, *, gain=1.0, gamma=1.0): ...\n"
        "@dcm.model\ndef one(now, *, gain: float): ..."
    )
    groups = [{"model": "both", "gain": 0.5}, {"model": "one", "gamma": 4, "assumed_period": 0.25}]
    both, one = dcm.load("paper", {"groups": groups, "groups.1.gamma": 3}).groups
    assert (both.gain, both.gamma, one.gain) == (0.5, 3, 1.0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"duration": 1, "rounds": 5}, "duration and rounds are both given"),
        ({"groups.1.gamma": 1, "groups.1.gain": 1}, "groups.1.gamma and gain are both given"),
        ({"groups": [{"model": "znn5", "gamma": 1}]}, "unknown key 'gamma'"),
        ({"groups.1.gamma": "ten"}, "groups.1.gamma: expected a finite number"),
        ({"groups.1.gamma": -1}, "groups.1.gamma: expected a finite number"),
        ({"groups.1.gamma": 1e9}, "groups.1.gamma gives gain = 3.5e.07"),
        ({"groups.2.gamma": 1, "groups.2.bound": -1}, "groups.2.bound: input should be greater than 0"),
        ({"duration": 0.001}, "duration: 0.001 is 0.0286 periods"),
        ({"duration": 1e308, "period": 1e-9}, "duration: 1e.308 is inf periods"),
        ({"duration": 1, "steady_state_start": 1}, "steady_state_start: 1 is after the last round"),
    ],
)
def test_invalid_keys_are_reported(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        dcm.load("paper", overrides)
