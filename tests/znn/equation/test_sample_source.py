import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_sylvester

from dcm.errors import InputError
from dcm.znn.equation import EquationSettings, build_equation
from dcm.znn.problems.linear.rounding import compute_error_tolerances

pytestmark = pytest.mark.filterwarnings("error")


def create_equation(period=0.1, **settings):
    return build_equation(EquationSettings(**settings), period, {})


def create_smooth_matrix(shape, seed):
    """Return a random sinusoidal matrix as expressions, and as a function of t."""
    a, b, w = np.random.default_rng(seed).normal(size=(3, *shape))
    expressions = np.vectorize(lambda a, b, w: f"{a} + {b}*sin({w}*t + 1)")(a, b, w)
    return expressions, lambda t: a + b * np.sin(w * t + 1)


def create_linear_equation(row_count, column_count, period=0.1):
    P, compute_P = create_smooth_matrix((row_count, column_count), 1)
    Q, compute_Q = create_smooth_matrix((row_count, 2), 2)
    return create_equation(period, P=P, Q=Q), compute_P, compute_Q


def assert_derivatives_match_central_differences(equation, index):
    previous, current, following = map(equation.get_sample, [index - 1, index, index + 1])
    assert_allclose(current.dP, (following.P - previous.P) / (2 * equation.period), atol=1e-7)
    assert_allclose(current.dQ, (following.Q - previous.Q) / (2 * equation.period), atol=1e-7)


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (5, 3), (4, 1), (2, 4), (1, 3)])
def test_any_shape_reduces_to_square_system_with_pseudoinverse_solution(shape):
    equation, compute_P, compute_Q = create_linear_equation(*shape, period=1e-5)
    sample = equation.get_sample(70_000)
    P, Q = compute_P(0.7), compute_Q(0.7)
    expected = np.linalg.pinv(P) @ Q
    assert sample.t == pytest.approx(0.7)
    assert sample.P.shape == (shape[1], shape[1])
    assert equation.shape == equation.solution_shape == expected.shape
    assert_allclose(np.linalg.solve(sample.P, sample.Q), expected, atol=1e-12)
    assert_allclose(equation.compute_exact_solution(70_000), expected, atol=1e-12)
    assert np.linalg.cond(sample.P) <= np.linalg.cond(P)
    assert_derivatives_match_central_differences(equation, 70_000)
    X = np.ones(equation.shape)
    assert equation.compute_error(70_000, X) == pytest.approx(np.linalg.norm(P @ (X - expected)))


@pytest.mark.parametrize("P", [[["cos(t)"], ["sin(t)"]], [["cos(t)", "sin(t)"]]])
def test_square_system_is_continuous_when_entry_changes_sign(P):
    equation = create_equation(0.01, P=P, Q=[1] * len(P))
    for index in range(1, 700):
        assert equation.find_fault(index) is None
        assert np.abs(equation.get_sample(index).Q - equation.get_sample(index - 1).Q).max() < 0.02


def test_tall_p_with_condition_1e7_is_solved_and_tolerance_bounds_rounding():
    rng = np.random.default_rng(0)
    U, _, V = np.linalg.svd(rng.normal(size=(6, 3)), full_matrices=False)
    P, Q, X = U * [1, 1e-3, 1e-7] @ V, rng.normal(size=(6, 1)), np.ones((3, 1))
    equation, reordered = create_equation(P=P, Q=Q), create_equation(P=P[::-1], Q=Q[::-1])
    assert equation.find_fault(0) is None
    assert_allclose(equation.compute_exact_solution(0), np.linalg.lstsq(P, Q)[0], rtol=1e-7)
    difference = abs(equation.compute_error(0, X) - reordered.compute_error(0, X))
    tolerance, _ = compute_error_tolerances(equation, 0, 3**0.5, equation.compute_error(0, X))
    assert difference < tolerance < 1e-6


def test_sylvester_matches_scipy():
    A, compute_A = create_smooth_matrix((3, 3), 1)
    B, compute_B = create_smooth_matrix((2, 2), 2)
    C, compute_C = create_smooth_matrix((3, 2), 3)
    X = np.arange(6.0).reshape(3, 2)
    equation = create_equation(1e-5, form="sylvester", A=A, B=B, C=C, initial=X)
    A, B, C = compute_A(0.5), compute_B(0.5), compute_C(0.5)
    assert (equation.shape, equation.solution_shape) == ((6, 1), (3, 2))
    assert_allclose(equation.compute_exact_solution(50_000), solve_sylvester(A, B, C))
    expected_error = np.linalg.norm(A @ X + X @ B - C)
    assert equation.compute_error(50_000, equation.initial) == pytest.approx(expected_error)
    assert_derivatives_match_central_differences(equation, 50_000)


@pytest.mark.parametrize("shape", [(3, 3), (3, 2), (2, 3)])
def test_inverse_matches_pinv(shape):
    P, compute_P = create_smooth_matrix(shape, 4)
    equation = create_equation(form="inverse", P=P)
    assert_allclose(equation.compute_exact_solution(5), np.linalg.pinv(compute_P(0.5)))


def test_truth_and_initial_come_from_settings():
    equation = create_equation(P=2, Q="t", truth="7*t", initial="cos(t)")
    assert equation.has_truth
    assert (equation.compute_exact_solution(10).item(), equation.initial.item()) == (7, 1)
    with pytest.raises(InputError, match="initial row 1, column 1 is inf at t = 0"):
        create_equation(P=2, Q=1, initial="1/t")


@pytest.mark.parametrize(
    ("settings", "fault_index", "message"),
    [
        ({"P": [[1, "t"], [1, 1]], "Q": [1, 1]}, 4, "at t = 1, P is singular"),
        ({"P": [[1, "t"], [1, 1], [2, 2]], "Q": [1, 1, 1]}, 4, "at t = 1, P is singular"),
        ({"P": [["t-1", "2*t-2"]], "Q": 1}, 4, "at t = 1, P is singular: its norm is 0"),
        ({"P": "1e-61", "Q": 1}, 0, "below 1e-60"),
        ({"P": "t - 1.1", "Q": 1}, 5, "between t = 1 and t = 1.25.*changes sign"),
        ({"P": "1/(t - 63.9)", "Q": 1}, 256, "between t = 63.75 and t = 64.*pole"),
        ({"P": [[1], ["1/(1-t)"]], "Q": [1, 1]}, 4, "P row 2, column 1 is not finite"),
        ({"P": 1, "Q": "sqrt(1-t)"}, 4, "the derivative of Q row 1, column 1 is not finite"),
        ({"P": 1, "Q": "exp(200*t)"}, 3, r"at t = 0.75, Q row 1, column 1 is 1.39e\+65"),
        ({"P": 1, "Q": 1, "truth": "log(1-t)"}, 4, "truth row 1, column 1"),
        ({"form": "sylvester", "A": "t", "B": -1, "C": 1}, 4, "A ⊗ I.*singular"),
    ],
)
def test_first_fault_is_reported_and_later_samples_do_not_raise(settings, fault_index, message):
    equation = create_equation(0.25, **settings)
    assert all(equation.find_fault(index) is None for index in range(fault_index))
    assert re.search(message, equation.find_fault(fault_index))
    for index in fault_index, fault_index + 1, 10**9:
        assert equation.compute_exact_solution(index).shape == equation.solution_shape
        assert not equation.compute_error(index, equation.initial + 1e150) < 0


@pytest.mark.parametrize("size", [2, 20])
def test_error_of_large_solution_does_not_overflow(size):
    equation = create_equation(form="inverse", P=1e59 * np.eye(size))
    X = np.full(equation.shape, 1e150)
    assert equation.compute_error(0, X) == pytest.approx(1e209 * size)


def test_samples_are_read_only_and_independent_of_request_order():
    indices = range(0, 3000, 97)
    forward_equation, backward_equation = create_linear_equation(3, 2)[0], create_linear_equation(3, 2)[0]
    expected_samples = {index: forward_equation.get_sample(index) for index in indices}
    for index in reversed(indices):
        sample = backward_equation.get_sample(index)
        for actual, expected in zip(sample[1:], expected_samples[index][1:], strict=True):
            assert actual.tobytes() == expected.tobytes()
            assert not actual.flags.writeable


def test_memory_does_not_grow_with_round_count():
    equation = create_equation(P="2+sin(t)", Q="t")
    allocated_bytes = []
    tracemalloc.start()
    for indices in range(0, 3000, 100), range(3000, 9000, 100):
        for index in indices:
            equation.get_sample(index)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[1] < 1.1 * allocated_bytes[0]


def test_expressions_import_neither_pandas_nor_scipy():
    script = (
        "import sys; from dcm.znn.equation import *;"
        "build_equation(EquationSettings(P=[[1], [2]], Q=['t', 1]), 0.1, {}).compute_exact_solution(3);"
        "print({'pandas', 'scipy', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("expression", "index", "expected_derivative"),
    [
        ("t + sqrt(max(0, t-0.6))", 0, 1),
        ("t + sqrt(max(0, t-0.6))", 3, 1 + 0.5 / 0.15**0.5),
        ("t * (2 + max(0.5-t, 0)^0.5)", 2, 2),
        ("acos(min(1, 2-sin(t))) - t", 1, -1),
    ],
)
def test_locally_constant_term_has_zero_derivative(expression, index, expected_derivative):
    equation = create_equation(0.25, P=1, Q=expression)
    assert equation.find_fault(index) is None
    assert equation.get_sample(index).dQ.item() == pytest.approx(expected_derivative)
    assert equation.bound_sample_errors(index).dQ < 1e-12


@pytest.mark.parametrize(
    ("expression", "stored_format"), [("sqrt(max(0, t))", 2), ("sqrt(t*t)", 2), ("sqrt(max(0, t-1))", 1)]
)
def test_undefined_derivative_is_a_fault_unless_format_2_finds_a_constant(expression, stored_format):
    equation = build_equation(EquationSettings(P=1, Q=expression), 0.25, {}, stored_format)
    assert "the derivative of Q row 1, column 1 is not finite" in equation.find_fault(0)
