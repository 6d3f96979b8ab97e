"""Runs whose X is not a solution must not pass, in any units."""

import math

import numpy as np
import pytest

import dcm
from tests.znn.problems.fixtures import count_marks, create_equation, create_minimization, run_equation


def create_system(*expressions, initial=(0, 0)):
    return {"form": "nonlinear", "variables": ["x", "y"], "F": list(expressions), "initial": list(initial)}


@pytest.mark.parametrize(
    "equation",
    [
        create_system("x - 1e6*(2 + sin(t))", "(1e6*y)^2 + 1 + t", initial=[2e6, 1e-6]),
        create_system("x - 100 - t", "1e12*y^2 - 0.055 + t", initial=[100, 2e-7]),
        create_equation("(x - 1e8)^2 + 1 + t", 1e8 + 1),
    ],
    ids=["small variable", "fold in a small variable", "large offset"],
)
def test_missing_root_is_found_next_to_a_large_value(equation):
    with pytest.raises(dcm.Stopped, match="Newton's method finds no solution"):
        run_equation(equation, rounds=10)


@pytest.mark.parametrize(
    ("objective", "upper"), [("x^2 + min(0, x)", math.inf), ("(x - 0.25)^2 - abs(x)", 0)]
)
def test_kink_that_is_stationary_from_one_side_is_not_a_minimum(objective, upper):
    with pytest.raises(dcm.Stopped, match="kink"):
        run_equation(create_minimization(f"{objective} + (y - t)^2", upper=[upper, 9]), rounds=5)


def test_minimum_on_a_kink_of_the_second_derivative_passes():
    result = run_equation(create_minimization("x^2 + max(0, x)^2 + (y - t)^2"), rounds=5)
    assert result.solution[-1, :, 0] == pytest.approx([0, 0.05])
    assert "first_unresolved_round" not in result.summary


def test_root_that_vanishes_between_two_probes_is_reported(monkeypatch):
    monkeypatch.setattr("dcm.znn.problems.expressions.assessment.MAX_DIRECT_SOLVES", 2)
    result = run_equation(create_equation("x^2 - 100*(t - 0.3)^2 + 0.1", 3), rounds=50)
    assert 26 <= result.summary["first_unresolved_round"] <= 32  # no root for |t − 0.3| < 0.032


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        (create_equation("sin(x) - 0.5", "pi/2"), "singular"),
        (create_minimization("y^2 - cos(x)", initial=["pi/2", 0]), "not positive definite"),
    ],
)
def test_derivative_that_is_zero_up_to_rounding_is_refused(equation, cause):
    with pytest.raises(dcm.InputError, match=cause):
        run_equation(equation)


def test_units_of_the_variables_do_not_make_the_jacobian_singular():
    result = run_equation(create_system("1e9*x + 1e-6*y - 3 - t", "1e9*x - 1e-6*y - 1"), rounds=5)
    assert result.solution[-1, :, 0] * [1e9, 1e-6] == pytest.approx([2.025, 1.025])


@pytest.mark.parametrize("units", [(1e4, 1e-4), (1e-5, 1e5)])
def test_constraints_become_active_in_any_units(units):
    x, y = f"{units[0]}*x", f"{units[1]}*y"
    equation = create_minimization(
        f"({x} - 10*t)^2 + ({y} - 20*t)^2", upper=[0.35 / units[0], math.inf], inequalities=[f"{y} - 1.1"]
    )
    result = run_equation(equation, rounds=10)
    expected = np.minimum(0.01 * np.arange(1, 11)[:, None] * [10, 20], [0.35, 1.1])
    assert result.solution[:, :2, 0] * units == pytest.approx(expected)
    assert not count_marks(result)


def test_bias_on_a_variable_in_small_units_is_marked():
    attack = {"kind": "bias", "nodes": ["w1.1"], "size": 1e-22}
    equation = create_equation("(1e15*x)^3 + 1e15*x - 2 - t", 1e-15)
    result = run_equation(equation, rounds=5, workers=2, attacks=[attack], aggregation={"screen": "verify"})
    assert count_marks(result) == {"w1.1": 5}
