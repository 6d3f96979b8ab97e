import numpy as np
import pytest

import dcm
from tests.support.runs import run_unsigned

CONSTANT_EQUATIONS = {
    "square": ({"P": [[2, 1], [0, 1]], "Q": [1, 3]}, 2),
    "ill-conditioned": ({"P": [[2, 1], [2, 1.001]], "Q": [1, 3]}, 2),
    "wide": ({"P": [[2, 1, 0], [0, 1, 1]], "Q": [1, 3]}, 2),
    "complex": ({"P": [[2, "j"], [0, 1]], "Q": [1, "3j"]}, 2),
    "zero": ({"P": 2, "Q": 0}, 1),
    "nonlinear": ({"form": "nonlinear", "variables": ["x"], "F": "sinh(x)"}, 1),
    "minimize": ({"form": "minimize", "variables": ["x"], "objective": "(x - 1)^2"}, 1),
}


def run_disturbed(equation, disturbance, group, **overrides):
    equation = {**equation, "disturbance": disturbance}
    return run_unsigned(equation=equation, groups=[{"workers": 1, **group}], period=0.01, **overrides)


@pytest.mark.parametrize(("equation", "entry_count"), CONSTANT_EQUATIONS.values(), ids=CONSTANT_EQUATIONS)
def test_steady_error_is_disturbance_over_gamma_in_each_entry(equation, entry_count):
    result = run_disturbed(equation, 3, {"model": "znn1", "gamma": 60}, rounds=30)
    assert result.error[-1] == pytest.approx(0.05 * entry_count**0.5)


@pytest.mark.parametrize("model", ["znn3", "znn5", "step"])
def test_each_step_gains_one_period_of_the_disturbance(model, plugin):
    plugin("@dcm.model\ndef step(now):\n    return -now.E / now.P")
    equation = {"P": 2, "Q": 1, "define": {"w": 30}}
    result = run_disturbed(equation, "cos(w*t)", {"model": model}, rounds=9)
    assert 2 * result.solution.ravel() - 1 == pytest.approx(0.01 * np.cos(30 * result.t))


@pytest.mark.parametrize("disturbance", [1 - 2j, "1 - 2*j"])
@pytest.mark.parametrize("P", [np.array([[2, 1j], [0, 1]]), np.array([[2, 1j], [2, 1.001j]])])
def test_complex_disturbance_reaches_both_parts(P, disturbance):
    result = run_disturbed({"P": P, "Q": [1, 3]}, disturbance, {"model": "znn1", "gamma": 100}, rounds=3)
    assert (P @ result.solution[-1]).ravel() - [1, 3] == pytest.approx([0.01 - 0.02j] * 2)


def test_growing_disturbance_is_no_divergence_but_an_unstable_gain_is():
    result = run_disturbed({"P": 1, "Q": 1e-3}, "100*t", {"model": "znn1", "gamma": 10}, rounds=60)
    assert result.summary["status"] == "complete"
    assert "does not track" in result.warnings[0]
    assert "equation.disturbance" in result.warnings[0]
    with pytest.raises(dcm.Stopped, match=r"diverged.*gamma is 250, so gain is 2.5"):
        run_disturbed({"P": 1, "Q": 1e-3}, "100*t", {"model": "znn1", "gamma": 250}, rounds=60)


@pytest.mark.parametrize(
    ("form", "disturbance", "message"),
    [
        ("square", True, "expected a finite number or an expression"),
        ("square", float("inf"), "expected a finite number or an expression"),
        ("square", "sin(u)", "equation.disturbance.*unknown name 'u'"),
        ("square", "", "equation.disturbance"),
        ("square", 1e200, "disturbance is undefined or too large"),
        ("square", "sqrt(0.025 - t)", "at t = 0.03, disturbance is undefined"),
        ("square", "j*t", "must be real"),
        ("square", 1j, "must be real"),
        ("nonlinear", "x", "depends on a variable"),
    ],
)
def test_invalid_disturbance_is_reported(form, disturbance, message):
    with pytest.raises(dcm.InputError, match=message):
        run_disturbed(CONSTANT_EQUATIONS[form][0], disturbance, {"model": "znn1"}, rounds=9)
