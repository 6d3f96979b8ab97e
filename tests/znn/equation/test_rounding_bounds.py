from fractions import Fraction

import numpy as np
import pytest
from rounding_checks.simulated_machines import perturb_evaluator, simulate_machines

from dcm.znn.equation import EquationSettings, build_equation
from dcm.znn.equation.operations import FUNCTIONS
from dcm.znn.equation.pseudoinverse import list_error_terms, solve_system, sum_error_terms
from dcm.znn.equation.time_series import ValueAndDerivative

pytestmark = pytest.mark.filterwarnings("error")

TIMES = np.linspace(0, 0.9, 91)


def create_call(name, argument):
    second_argument = ", 0.2 + sin(t)/20" if FUNCTIONS[name].ufunc.nin == 2 else ""
    return f"{name}({1 + name.endswith('cosh')} - 0.9*{argument}{second_argument})"


def measure_differences(expression):
    """Return the largest difference from five perturbed machines, and its bound, as (value, derivative)."""
    evaluator = EquationSettings(P=1, Q=expression).compile_expressions()
    expected = np.array(evaluator.evaluate_matrices(TIMES, ["Q"])["Q"])
    machines = (perturb_evaluator(evaluator, np.random.default_rng(seed)) for seed in range(5))
    differences = [abs(machine.evaluate_matrices(TIMES, ["Q"])["Q"] - expected) for machine in machines]
    return np.max(differences, axis=0), np.array(evaluator.bound_errors(TIMES, ["Q"])["Q"])


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "sign"])
def test_bound_covers_one_ulp_in_each_function_under_cancellation(name):
    differences, bounds = measure_differences(
        f"{create_call(name, 'cos(t + 1e-9)')} - {create_call(name, 'cos(t)')}"
    )
    assert differences.any()
    assert (differences <= bounds / 2).all()
    assert bounds.max() < 1e-11


@pytest.mark.parametrize(
    "expression",
    [
        "t*(exp(1e-9) - 1)",
        "(1 - exp(-t))*(cos(t) - 1)",
        "sign(cosh(t)^2 - sinh(t)^2 - 1)",
        "abs(exp(t) - 1)",
        "atan2(cos(t)^2 + sin(t)^2 - 1, -1)",
        "sin(1e6*exp(t))",
    ],
)
def test_bound_covers_constants_zeros_and_discontinuities(expression):
    differences, bounds = measure_differences(expression)
    assert differences.any()
    assert (differences <= 1.001 * bounds).all()


def test_ieee_arithmetic_has_no_error():
    differences, bounds = measure_differences("sign(t - 0.5) + abs(t/3 - 0.1)*max(t, 0.2)")
    assert not differences.any()
    assert not bounds.any()


def solve_exactly(P, Q):
    """Return P⁺ Q for arrays of Fractions, by Gauss-Jordan elimination of the normal equations."""
    is_wide = P.shape[0] < P.shape[1]
    rows = np.hstack([P @ P.T, Q] if is_wide else [P.T @ P, P.T @ Q])
    for index in range(len(rows)):
        pivot_row = rows[index] / rows[index, index]
        rows = rows - np.outer(rows[:, index], pivot_row)
        rows[index] = pivot_row
    solution = rows[:, len(rows) :]
    return P.T @ solution if is_wide else solution


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5), (1, 3), (3, 1)])
@pytest.mark.parametrize("seed", range(6))
def test_pseudoinverse_bound_covers_the_error_against_rational_arithmetic(shape, seed):
    rng = np.random.default_rng(seed)
    U, values, Vt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    P = U * np.geomspace(1, 10 ** -rng.uniform(0, 7), len(values)) @ Vt
    P *= 10 ** rng.uniform(-2, 2, (shape[0], 1) if seed % 2 else shape[1])
    Q = P @ rng.normal(size=(shape[1], 2)) + (seed % 3 == 0) * rng.normal(size=(shape[0], 2))
    system = [ValueAndDerivative(A[None], rng.normal(size=(1, *A.shape))) for A in (P, Q)]
    no_errors = [ValueAndDerivative(0 * A.value, 0 * A.value) for A in system]

    convert_to_fractions, time_step = np.vectorize(Fraction), Fraction(1, 10**60)
    X, later_X = (
        solve_exactly(*(convert_to_fractions(A[0]) + t * convert_to_fractions(dA[0]) for A, dA in system))
        for t in (0, time_step)
    )
    expected = np.array([X, (later_X - X) / time_step], float)
    errors = np.linalg.norm(np.array(solve_system(*system))[:, 0] - expected, axis=(1, 2))
    assert (
        errors
        <= np.linalg.norm(np.array(sum_error_terms(list_error_terms(*system, *no_errors)))[:, 0], axis=(1, 2))
    ).all()


def test_initial_solution_has_the_same_bits_on_every_machine():
    entries = [create_call(name, "cos(t + 1)") for name in FUNCTIONS] + [
        "1e9*(exp(1e-9) - 1)",
        "atan2(-t, -1)",
    ]
    settings = EquationSettings(P=1, Q=[[0] * len(entries)], initial=[entries])
    expected = settings.compile_expressions().evaluate_matrices(np.zeros(1), ["initial"])["initial"].value[0]
    with simulate_machines(np.random.default_rng(0)):
        solutions = [build_equation(settings, 0.1, {}).initial for _ in range(4)]
    assert len({solution.tobytes() for solution in solutions}) == 1
    assert solutions[0] == pytest.approx(expected, rel=1e-6)
