import numpy as np
import pytest

from tests.support.runs import run_unsigned


def test_summary_errors_exclude_first_tenth_of_rounds():
    result = run_unsigned(rounds=20, equation={"P": 2, "Q": "sin(t)", "truth": "sin(t)/2"})
    for prefix, errors in ("", result.error[2:]), ("solution_", result.error[2:] / 2):
        expected = [errors.mean(), np.sqrt((errors**2).mean()), errors.max()]
        actual = [result.summary[prefix + key] for key in ("mae", "rmse", "max_error")]
        assert actual == pytest.approx(expected)


def test_aggregator_estimate_is_the_last_candidate_of_its_group():
    result = run_unsigned(rounds=5, groups=[{"model": f"znn{number}", "workers": 1} for number in (1, 2, 3)])
    estimates = {node["node"]: node["X_1_1"] for node in result.nodes}
    aggregator_estimates = [estimates[name] for name in ("a1", "a2", "a3")]
    assert aggregator_estimates == [estimates[name] for name in ("w1.1", "w2.1", "w3.1")]
    assert len(set(aggregator_estimates)) == 3


def test_steady_state_begins_with_the_round_at_steady_state_start():
    result = run_unsigned(rounds=12, period=0.01, steady_state_start=0.07)
    assert result.summary["mae"] == pytest.approx(result.error[7:].mean())


@pytest.mark.parametrize(
    ("threshold", "expected_time"),
    [(None, 0.6), (0.25, 0.2), (2.0, 0.0), (1e-4, None)],
)
def test_settling_time_of_an_error_that_halves_in_each_round(threshold, expected_time):
    groups = [{"model": "znn3", "gain": 0.5, "workers": 1}]
    settings = {"rounds": 10, "period": 0.1, "settling_threshold": threshold}
    summary = run_unsigned(equation={"P": 1, "Q": 1}, groups=groups, **settings).summary
    assert summary.get("settling_time") == expected_time


def test_settling_time_follows_the_last_excursion_and_ignores_rounding():
    groups = [{"model": "znn3", "workers": 1}]
    equation = {"P": 1, "Q": "2 + sign(t - 0.45)"}
    assert (
        run_unsigned(equation=equation, groups=groups, rounds=9, period=0.1).summary["settling_time"] == 0.6
    )
    equation = {"P": 3, "Q": "exp(1)", "initial": "exp(1)/3 + 1e-15"}
    assert "settling_time" not in run_unsigned(equation=equation, groups=groups, rounds=9).summary


def test_group_errors_are_those_of_the_candidates():
    groups = [{"model": "znn3", "gain": gain, "workers": 1} for gain in (0.5, 1.0)]
    result = run_unsigned(equation={"P": 2, "Q": "1 + t"}, groups=groups, rounds=6, period=0.1)
    errors = 2 * np.append(0, result.solution[:-1]) - 1 - result.t
    expected = abs(np.outer(errors, [0.5, 0]) - 0.1)
    assert result.arrays["group_errors"] == pytest.approx(expected)
