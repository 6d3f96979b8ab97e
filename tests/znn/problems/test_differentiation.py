import mpmath
import numpy as np
import pytest

import dcm
from dcm.znn.equation.operations import FUNCTIONS
from tests.znn.problems.fixtures import create_equation, create_minimization, create_scenario

ORACLES = {"min": min, "max": max, "abs": abs, "pow": mpmath.power, "log2": lambda a: mpmath.log(a, 2)}


def load_problem(equation):
    return dcm.load(create_scenario(equation)).problem


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("arc")])
def test_gradient_hessian_and_rate_match_numerical_differentiation(name):
    offset, is_binary = 1 if name == "acosh" else 0, FUNCTIONS[name].ufunc.nin == 2
    function = ORACLES.get(name) or getattr(mpmath, name)

    def compute_objective(x, y, t):
        arguments = [offset + x * y + t * x, y / (1 + x) - t][: 1 + is_binary]
        return function(*arguments) * (x - y**3)

    arguments = ", ".join([f"{offset} + x*y + t*x", "y/(1 + x) - t"][: 1 + is_binary])
    problem = load_problem(create_minimization(f"{name}({arguments}) * (x - y^3)"))
    F, J, dF = problem.linearize(20, np.array([[0.3], [0.9]]))
    orders = np.eye(3, dtype=int)

    def differentiate(order):
        return float(mpmath.diff(compute_objective, (0.3, 0.9, 0.2), order.tolist()))

    expected = [[differentiate(orders[i] + other) for other in (0, *orders)] for i in range(2)]
    assert np.hstack([F, J, dF]) == pytest.approx(np.array(expected), rel=1e-12, abs=1e-13)


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("x + sqrt(max(x, 0))", -1, (-1, 1)),
        ("x + 1/(1 + exp(-x))", 800, (801, 1)),
        ("x + tanh(x)", 800, (801, 1)),
        ("x^3 + x^1 + x^0", -2, (-9, 13)),
        ("x + x^2", 0, (0, 1)),
        ("abs(x)", 0, (0, 1)),
    ],
)
def test_value_and_slope_at_special_points(expression, x, expected):
    F, J, _ = load_problem(create_equation(expression)).linearize(0, np.array([[float(x)]]))
    assert (F.item(), J.item()) == expected


@pytest.mark.parametrize("objective", ["y^2 - log(x)", "y^2 + x^0.5", "y^2 + 0*sqrt(x) + x^2"])
def test_point_outside_the_domain_of_the_objective_has_no_gradient(objective):
    assert np.isnan(load_problem(create_minimization(objective)).evaluate(0, -np.ones((2, 1)))).all()
