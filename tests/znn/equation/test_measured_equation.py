import hashlib
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import dcm
from dcm.errors import InputError
from dcm.znn.equation.reproducible_normals import generate_normals
from tests.znn.equation.fixtures import compute_P, compute_Q, run_equation, run_example

EQUATION = {"P": [["3 + sin(t)", "t/7"], ["1e-9*t", 3]], "Q": ["cos(t)", "t*t"]}


def load_problem(equation, seed=0):
    return dcm.load({"kind": "znn", "seed": seed, "period": 0.01, "equation": equation}).problem


@pytest.mark.parametrize(
    ("levels", "compute_variance"),
    [
        # The squared impulse responses of e(k+1) = (1 − h) e(k) + h n(k) + τ dn(k).
        (
            {"Q": 0.01},
            lambda h: (1.5 + h) ** 2 + (0.5 + h / 2 + h * h) ** 2 + (h**3 - h * h / 2) ** 2 / (h * (2 - h)),
        ),
        ({"Q": 0.01, "dQ": 0}, lambda h: h / (2 - h)),
    ],
)
def test_a_lower_gain_lowers_the_error_as_theory_predicts(levels, compute_variance):
    gains = [1.0, 0.5, 0.1]
    errors = [
        run_example(
            "measurement-noise", {"groups.1.gain": gain, "equation.measurement_noise": levels}
        ).summary["rmse"]
        for gain in gains
    ]
    assert errors == sorted(errors, reverse=True)
    assert_allclose(errors, [0.01 * math.sqrt(2 * compute_variance(gain)) for gain in gains], rtol=0.25)


def test_errors_refer_to_the_noise_free_equation_and_pass_the_audit(tmp_path):
    result = run_equation(EQUATION | {"measurement_noise": 0.01}, "znn1", tmp_path / "run", rounds=6)
    residuals = [
        compute_P(t) @ X[:, 0] - compute_Q(t) for t, X in zip(result.t + 0.01, result.solution, strict=True)
    ]
    assert_allclose(result.error, np.linalg.norm(residuals, axis=1))
    assert result.error.min() > 1e-3
    assert dcm.audit(tmp_path / "run").sound


@pytest.mark.parametrize("P", [EQUATION["P"], [[1, "t"], [0, 1e-3]]], ids=["direct", "preconditioned"])
@pytest.mark.filterwarnings("ignore:.* is an array without")
def test_a_run_equals_that_of_its_noisy_samples_alone(P):
    equation = EQUATION | {"P": P, "measurement_noise": {"P": 1e-5, "Q": 1e-2}}
    samples = map(load_problem(equation).equation.get_linear_system, range(9))
    recorded = dict(zip("PQ", map(np.array, zip(*samples, strict=True)), strict=True))
    groups = [{"model": model, "workers": 1} for model in ("znn1", "znn4", "znn5")]
    solutions = [run_equation(table, rounds=8, groups=groups).solution for table in (equation, recorded)]
    assert_array_equal(*solutions)


def test_noise_depends_only_on_the_seed_the_matrix_and_the_index():
    equation = {"P": [[4, 0], [0, 4]], "Q": [0, 0], "measurement_noise": {"Q": 0.5}}
    forward, backward = (load_problem(equation).equation for _ in range(2))
    samples = [forward.get_sample(index) for index in range(600)]
    for index in 599, 256, 0:
        assert_array_equal(backward.get_sample(index).dQ, samples[index].dQ)
    Q = np.array([sample.Q for sample in samples])
    assert_allclose(samples[256].dQ, (3 * Q[256] - 4 * Q[255] + Q[254]) / 0.02)
    assert Q.std() == pytest.approx(0.5, rel=0.1)
    assert_array_equal(samples[7].P, equation["P"])
    assert (Q[7] != load_problem(equation, seed=1).equation.get_sample(7).Q).all()
    both_noisy = load_problem(equation | {"measurement_noise": 0.5}).equation.get_sample(7)
    assert_array_equal(both_noisy.Q, Q[7])
    assert (equation["P"] != both_noisy.P).all()


def test_a_level_of_zero_changes_nothing():
    solutions = (
        run_equation(EQUATION | extra, rounds=5).solution for extra in ({}, {"measurement_noise": 0})
    )
    assert_array_equal(*solutions)


def test_normals_follow_box_muller_and_keep_their_bits():
    values = generate_normals("key", range(100), 200)
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.01
    words = np.frombuffer(hashlib.shake_128(b"key/7").digest(3200), "<u8")
    u, v = ((words >> 12) + 0.5).reshape(-1, 2).T / 2**52
    assert_allclose(values[7], np.sqrt(-2 * np.log(u)) * np.sin(np.pi * (v - 0.5)), rtol=1e-14)
    # Stored runs pass their audit only while these bits stay the same.
    assert hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()[:16] == "6e93882007d7aa52"


@pytest.mark.parametrize(
    ("equation", "levels", "message"),
    [
        (EQUATION, -1, "expected a standard deviation"),
        (EQUATION, {"Q": math.nan}, "expected a standard deviation"),
        (EQUATION, {"C": 1}, "unknown matrix 'C'"),
        (EQUATION, {"P": 1, "Q": 1, "dQ": 0}, "dP is missing"),
        ({"P": 1, "Q": np.arange(9.0).reshape(9, 1, 1)}, {"Q": 1, "dQ": 0}, "has no derivatives"),
    ],
)
def test_invalid_levels_are_rejected(equation, levels, message):
    with pytest.raises(InputError, match=message):
        load_problem(equation | {"measurement_noise": levels})
