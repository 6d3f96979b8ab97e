import numpy as np
import pytest
from rounding_checks.random_equations import create_equation_table, record_samples

from dcm.znn.equation import EquationSettings, build_equation
from dcm.znn.equation.probes import list_probe_indices
from tests.support.runs import run_unsigned

PERIOD, ROUND_COUNT = 0.035, 24


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("kind", ["wide", "tall", "sylvester", "square"])
def test_error_in_x_at_condition_1e6_is_no_larger_than_at_10(kind, is_recorded, tmp_path):
    def compute_errors(condition):
        equation = create_equation_table(kind, condition, np.random.default_rng(3))
        equation["initial"] = equation["truth"] if is_recorded else None
        if is_recorded:
            equation = record_samples(equation, PERIOD, ROUND_COUNT, tmp_path / f"{condition}.csv")
        results = (
            run_unsigned(equation=equation, rounds=ROUND_COUNT, groups=[{"model": f"znn{n}", "workers": 1}])
            for n in range(1, 6)
        )
        return np.array([result.solution_error[-8:].mean() for result in results])

    errors = compute_errors(1e6)
    assert (errors <= 1.5 * compute_errors(10) + 1e-8).all()
    assert (errors < [0.01, 0.02, 0.2, 0.02, 1e-5]).all()


def test_euler_error_of_ill_conditioned_wide_p_is_the_taylor_remainder():
    # The rows span the plane of (c, s, 0) and (0, 0, 1), so the minimum-norm X is (3c, 3s, 1).
    equation = {
        "P": [["c", "s", 1], ["c", "s", 1.000001]],
        "Q": [4, 4.000001],
        "define": {"c": "cos(2*t)", "s": "sin(2*t)"},
    }
    result = run_unsigned(equation=equation, rounds=20, groups=[{"model": "znn1", "workers": 1}])
    angles = 2 * (result.t + PERIOD)
    expected = np.transpose([3 * np.cos(angles), 3 * np.sin(angles), np.ones(20)])
    errors = np.linalg.norm(result.solution[:, :, 0] - expected, axis=1)
    assert errors == pytest.approx(12 * PERIOD**2 / 2, rel=1e-3)


@pytest.mark.parametrize("d", [1e-2, 1e-6])
def test_bounded_activation_reaches_a_solution_that_grows_with_the_condition_number(d):
    equation = {"P": [[1, 1, 0], [1, 1 + d, 0]], "Q": ["sin(t)", "cos(t)"]}
    result = run_unsigned(equation=equation, rounds=60, groups=[{"model": "znn2", "workers": 1}])
    t = result.t[-1] + PERIOD
    assert result.solution[-1, 1, 0] == pytest.approx((np.cos(t) - np.sin(t)) / d, rel=0.01)


@pytest.mark.parametrize(
    ("P", "expected"),
    [
        ([[3, 1], [0, 0.2]], [[3, 1], [0, 0.2]]),
        ([[3, 1], [0, 0.02]], 2 * np.eye(2)),
        ([[600, 800]], 1024 * np.eye(2)),
        ([[0.06], [0.08]], [[0.125]]),
    ],
)
def test_only_well_conditioned_square_p_is_kept_and_the_scale_follows_p(P, expected):
    equation = build_equation(EquationSettings(P=P, Q=[1] * len(P)), 0.1, {})
    assert np.array_equal(equation.get_sample(5).P, expected)


def test_recorded_derivative_is_the_difference_of_solutions_across_blocks(tmp_path):
    table = create_equation_table("wide", 100, np.random.default_rng(0))
    table = record_samples(table, 0.01, 300, tmp_path / "log.csv")
    files = {table["samples"]: (tmp_path / "log.csv").read_bytes()}
    equation = build_equation(EquationSettings(**table), 0.01, files)
    for index in 2, equation.block_length, equation.block_length + 1:
        sample = equation.get_sample(index)
        X = [equation.compute_exact_solution(index - lag) for lag in range(3)]
        assert sample.dQ == pytest.approx(sample.P @ (3 * X[0] - 4 * X[1] + X[2]) / 0.02, abs=1e-9)


def create_rotating_equation(smallest_singular_value):
    """P has the singular values 1 and d, and rotating singular vectors. X is (cos t, 1)."""
    terms = {"c": "cos(2*t)", "s": "sin(2*t)", "d": smallest_singular_value, "x": "cos(t)"}
    terms |= {"a": "c*c+d*s*s", "b": "(1-d)*c*s", "f": "s*s+d*c*c"}
    return {"P": [["a", "b"], ["b", "f"]], "Q": ["a*x+b", "b*x+f"], "truth": ["x", 1], "define": terms}


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("singular_value", ["1e-4+exp(-20*t)", "1e-4+min(1, 4*(t-0.7)^4)"])
def test_p_that_becomes_ill_conditioned_is_tracked(singular_value, is_recorded, tmp_path):
    equation = create_rotating_equation(singular_value)
    if is_recorded:
        equation = record_samples(equation | {"form": "linear"}, PERIOD, 40, tmp_path / "log.csv")
    result = run_unsigned(equation=equation, rounds=40, groups=[{"model": "znn1", "workers": 1}])
    assert result.solution_error[4:].max() < PERIOD**2


@pytest.mark.parametrize(("round_count", "expected_scale"), [(20, None), (10**6, 1.0)])
def test_form_depends_only_on_the_samples_of_the_run(round_count, expected_scale):
    settings = EquationSettings(**create_rotating_equation("1.001-sin(t)^2"))
    equation = build_equation(settings, np.pi / 100, {}, round_count=round_count)
    assert equation.preconditioner_scale == expected_scale


@pytest.mark.parametrize(("last_index", "max_count"), [(0, 0), (9, 0), (9, 10), (100, 64), (10**9, 128)])
def test_probes_are_bounded_and_cover_the_run(last_index, max_count):
    indices = list_probe_indices(last_index, max_count)
    assert (indices[0], indices[-1]) == (0, last_index)
    assert len(indices) <= max(2, max_count)
    assert all(0 < gap <= 3 * last_index / len(indices) for gap in np.diff(indices))
