from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dcm
from dcm import tables
from dcm.errors import InputError
from dcm.znn.equation import EquationSettings, build_equation, samples_csv
from dcm.znn.equation.derivative_check import find_derivative_mismatch
from tests.znn.equation.fixtures import compute_P, compute_Q, load_samples, run_equation

pytestmark = pytest.mark.filterwarnings("error")

TIMES = 0.035 * np.arange(21)


def compute_dP(t):
    return np.array([[np.cos(t), 1 / 7], [1e-9, 0]])


def compute_dQ(t):
    return np.array([-np.sin(t), 2 * t])


FUNCTIONS = {"P": compute_P, "Q": compute_Q, "dP": compute_dP, "dQ": compute_dQ}
ARRAYS = {name: np.array([function(t).reshape(2, -1) for t in TIMES]) for name, function in FUNCTIONS.items()}


@pytest.mark.parametrize(
    "equation",
    [
        FUNCTIONS,
        ARRAYS,
        {"P": compute_P, "Q": compute_Q},
        {"P": compute_P, "Q": ARRAYS["Q"], "dQ": ARRAYS["dQ"]},
    ],
)
def test_znn5_matches_expressions(equation, tmp_path):
    expressions = {"P": [["3 + sin(t)", "t/7"], ["1e-9*t", 3]], "Q": ["cos(t)", "t*t"]}
    result = run_equation(equation, period=0.035, out=tmp_path / "run" if equation is FUNCTIONS else None)
    assert_allclose(result.error, run_equation(expressions, period=0.035).error, rtol=1e-2)
    assert equation is not FUNCTIONS or dcm.audit(tmp_path / "run").sound


@pytest.mark.parametrize(
    ("function", "expression"),
    [
        (lambda t: abs(t - 0.1), "abs(t - 0.1)"),
        (lambda t: np.sign(t - 0.104) + np.sin(t), "sign(t - 0.104) + sin(t)"),
        (lambda t: np.sin(90 * t), "sin(90*t)"),
        (lambda t: np.exp(2j * t) if 0 <= t <= 0.2 else None, "exp(2j*t)"),
    ],
)
def test_computed_derivatives_match_at_kinks_jumps_and_the_ends(function, expression):
    settings = {"kind": "znn", "rounds": 20, "period": 0.01}
    equations = [
        dcm.load(settings | {"equation": {"P": 1, "Q": Q}}).problem.equation for Q in (function, expression)
    ]
    assert_allclose(*([equation.get_sample(k).dQ for k in range(21)] for equation in equations), atol=1e-7)


@pytest.mark.parametrize(
    "function",
    [
        lambda t, rng=np.random.default_rng(0): 1 + 1e-4 * rng.normal(),  # noqa: B008
        lambda t: np.sin(round(t / 0.01) * 0.01),
        {0.01 * k: np.sin(0.01 * k) for k in range(21)}.__getitem__,
    ],
    ids=["noisy", "staircase", "look-up"],
)
def test_a_function_without_a_derivative_causes_a_warning(function):
    with pytest.warns(UserWarning, match=r"Q\(t\) is not smooth"):
        assert run_equation({"P": 1, "Q": function}).error[-1] < 0.01


@pytest.mark.parametrize(
    "look_up",
    [
        lambda t, values: np.interp(t, 0.01 * np.arange(21), values),
        lambda t, values: values[int(t / 0.01 + 1e-9)],
        lambda t, values: values[round(t / 0.01)],
        lambda t, values: values[int(t / 0.02 + 0.25)],
        lambda t, values: 1j * values[round(t / 0.01)],
    ],
    ids=["interpolant", "zero-order hold", "nearest", "half rate", "complex"],
)
def test_a_table_of_noisy_samples_gives_the_result_of_the_array(look_up):
    values = np.random.default_rng(0).normal(5, 0.1, 21)
    array = np.array([look_up(t, values) for t in 0.01 * np.arange(21)]).reshape(-1, 1, 1)
    groups = [{"model": "znn1", "workers": 1}]
    with pytest.warns(UserWarning, match=r"Q\(t\) is not smooth"):
        result = run_equation({"P": 1, "Q": lambda t: look_up(t, values)}, groups=groups)
    assert_allclose(result.solution, run_equation({"P": 1, "Q": array}, groups=groups).solution)


def test_znn5_warns_about_an_array_without_derivatives():
    with pytest.warns(UserWarning, match="Q is an array without dQ") as warnings:
        result = run_equation({"P": compute_P, "Q": ARRAYS["Q"]}, period=0.035)
    assert "tests" in Path(warnings[0].filename).parts
    assert 10 < result.error[-1] / run_equation(ARRAYS, period=0.035).error[-1] < 30


def test_derivatives_that_exceed_the_file_limit_cause_a_warning(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", len(samples_csv(compute_P, compute_Q, 0.01, 20)))
    with pytest.warns(UserWarning, match="too large with derivatives"):
        assert run_equation({"P": compute_P, "Q": compute_Q}).error[-1] < 1e-9


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (FUNCTIONS | {"dP": lambda t: compute_dP(t).T}, "dP row 1, column 2 is 1e-09, but .* 0.14285714"),
        (FUNCTIONS | {"dQ": lambda t: 1.0001 * compute_dQ(t)}, "dQ row 1, column 1"),
        (FUNCTIONS | {"dQ": lambda t: compute_dQ(t) + 1j}, "dQ row 1, column 1"),
        (FUNCTIONS | {"dP": np.eye(3)}, "must have the shape of P"),
        (ARRAYS | {"dQ": np.gradient(ARRAYS["Q"], 0.035, axis=0)}, "dQ row 1, column 1 differs"),
        (ARRAYS | {"dP": np.zeros((2, 2))}, "dP row 1, column 1 differs"),
        (ARRAYS | {"dP": None}, "dP is missing"),
        ({"P": "2 + t", "Q": np.sin}, "expressions cannot be combined with functions"),
        ({"P": 1, "Q": "t", "dQ": 1}, "expressions are differentiated exactly"),
    ],
)
def test_wrong_derivatives_are_rejected(equation, message):
    with pytest.raises(InputError, match=message):
        run_equation(equation, period=0.035)


@pytest.mark.parametrize("number_format", ["%.17g", "%.6g", "%.3f", "%.2f"])
def test_rounded_or_noisy_values_accept_only_the_true_derivative(number_format):
    rng = np.random.default_rng(5)
    for _ in range(15):
        period, rate, phase = 10 ** rng.uniform(-2.5, -1), rng.uniform(0.3, 2), rng.uniform(0, 6)
        t = period * np.arange(400).reshape(-1, 1, 1)
        noise = rng.choice([0, 1e-5]) * rng.normal(size=t.shape)
        values, derivatives = (
            np.char.mod(number_format, array).astype(float)
            for array in (3 * np.sin(rate * t + phase) + noise + (t > 1), 3 * rate * np.cos(rate * t + phase))
        )
        assert find_derivative_mismatch(values, derivatives, period) is None
        assert find_derivative_mismatch(values, -derivatives, period)


def test_a_wrapped_angle_accepts_only_its_rate():
    angles = (0.07 * np.arange(20_000).reshape(-1, 1, 1)) % (2 * np.pi)
    assert find_derivative_mismatch(angles, np.full_like(angles, 7), 0.01) is None
    assert find_derivative_mismatch(angles, np.full_like(angles, 7.1), 0.01)


def test_a_file_needs_derivatives_for_all_matrices_that_vary():
    assert load_samples(samples_csv(np.eye(2), compute_Q, 0.1, 9, dQ=compute_dQ)).get_sample(0).dQ[1] == 0
    with pytest.raises(InputError, match="has dQ but no dP"):
        load_samples(samples_csv(compute_P, compute_Q, 0.1, 9, dQ=compute_dQ))
    with pytest.raises(InputError, match="no column dQ_2_1"):
        load_samples("t,P_1,P_2,Q_1,Q_2,dQ_1\n0,1,1,1,1,0\n1,1,1,1,1,0\n")


def test_format_1_ignores_derivatives_and_imaginary_parts():
    files = {"log.csv": b"t,P_1,Q_1,dQ_1,Q_1_im\n0,1,0,7,1\n1,1,2,7,1\n"}
    sample = build_equation(EquationSettings(samples="log.csv"), 1.0, files, 1).get_sample(1)
    assert (sample.Q.tolist(), sample.dQ.tolist()) == ([[2]], [[2]])
