import numpy as np
import pytest

import dcm
from tests.support.runs import run_unsigned

# From an independent numpy prototype: mae, rmse and max_error over rounds 85 to 856.
REFERENCE_ERRORS = {
    ("1", "inverse-error"): (4.8887e-3, 5.1951e-3, 8.5299e-3),
    ("2", "inverse-error"): (9.6682e-3, 1.0264e-2, 1.6773e-2),
    ("3", "inverse-error"): (1.0868e-1, 1.1230e-1, 1.5901e-1),
    ("4", "inverse-error"): (9.1474e-3, 9.7444e-3, 1.6041e-2),
    ("5", "inverse-error"): (4.3562e-8, 4.8133e-8, 7.2516e-8),
    ("1234", "inverse-error"): (7.2196e-3, 7.7532e-3, 1.3292e-2),
    ("1234", "least-squares"): (4.4218e-3, 4.7521e-3, 8.2912e-3),
    ("12345", "inverse-error"): (1.7618e-7, 1.9708e-7, 3.1225e-7),
    ("12345", "least-squares"): (3.9622e-8, 4.4619e-8, 7.3419e-8),
}


def create_groups(model_digits):
    """Return a group of one worker for each digit: "14" selects znn1 and znn4."""
    return [{"model": f"znn{digit}", "workers": 1} for digit in model_digits]


def compute_P(t):
    return np.array([[3 + np.sin(2 * t), np.cos(2 * t)], [-np.cos(t), 3 + np.sin(t)]])


def compute_Q(t):
    return np.array([[np.sin(3 * t), np.cos(2 * t)], [2 * np.cos(t), np.sin(2 * t) + 1]])


@pytest.mark.parametrize(("model_digits", "weighting"), REFERENCE_ERRORS)
def test_errors_match_reference(model_digits, weighting):
    summary = run_unsigned(groups=create_groups(model_digits), aggregation__weights=weighting).summary
    errors = summary["mae"], summary["rmse"], summary["max_error"]
    assert errors == pytest.approx(REFERENCE_ERRORS[model_digits, weighting], rel=0.01)


@pytest.mark.parametrize("model", ["znn1", "znn2", "znn3", "znn4", "znn5", "integral", "double-integral"])
def test_convergence_order_matches_declared_order(model):
    periods, mean_errors = [0.08, 0.04, 0.02], []
    # The default integral gains have slow poles, which hide the order at these periods.
    gains = {key: 1.0 for key in dcm.model[model].parameter_schema.model_fields if "integral" in key}
    for period in periods:
        errors = run_unsigned(
            groups=[{"model": model, "workers": 1, **gains}], period=period, rounds=round(6 / period)
        ).error
        mean_errors.append(errors[len(errors) // 2 :].mean())
    slope = np.polyfit(np.log(periods), np.log(mean_errors), 1)[0]
    assert slope == pytest.approx(dcm.model[model].traits["order"], abs=0.1)


@pytest.mark.parametrize("scenario", ["constrained", "panda"])
def test_higher_order_models_beat_znn1_on_problems_that_are_not_linear(scenario):
    models = ["znn1", "taylor", "integral", "double-integral"]
    baseline, *errors = (
        run_unsigned(scenario, groups=[{"model": model, "workers": 1}], rounds=70).error[50:].mean()
        for model in models
    )
    assert max(errors) < baseline / 2


def test_round_error_is_evaluated_at_next_sample():
    result = run_unsigned(rounds=20)
    assert result.t == pytest.approx(0.035 * np.arange(20))
    expected = [
        np.linalg.norm(compute_P(t + 0.035) @ X - compute_Q(t + 0.035))
        for t, X in zip(result.t, result.solution, strict=True)
    ]
    assert result.error == pytest.approx(expected, rel=1e-9)


def sample_function(function, round_count):
    return np.array([function(0.035 * index) for index in range(round_count + 1)])


@pytest.mark.filterwarnings("ignore:P is an array without dP")
@pytest.mark.parametrize(("model_digits", "expected_mae"), [("1234", 7.15e-3), ("5", 8.7e-7)])
def test_error_with_recorded_samples(model_digits, expected_mae):
    equation = {"P": sample_function(compute_P, 857), "Q": sample_function(compute_Q, 857)}
    result = run_unsigned(equation=equation, groups=create_groups(model_digits))
    assert result.summary["mae"] == pytest.approx(expected_mae, rel=0.01)


@pytest.mark.filterwarnings("ignore:P is an array without dP")
@pytest.mark.parametrize(
    ("convert", "tolerance"),
    # A function's derivative before the jump comes from another stencil, which rounds differently.
    [(lambda function: sample_function(function, 15), 0), (lambda function: function, 1e-12)],
    ids=["arrays", "functions"],
)
def test_models_are_causal(convert, tolerance):
    def compute_shifted_Q(t):
        return compute_Q(t) + (t > 0.36)

    solutions, shifted_solutions = (
        run_unsigned(
            equation={"P": convert(compute_P), "Q": convert(Q)}, rounds=15, groups=create_groups("12345")
        ).solution
        for Q in (compute_Q, compute_shifted_Q)
    )
    assert abs(solutions[:11] - shifted_solutions[:11]).max() <= tolerance
    assert not np.allclose(solutions[11], shifted_solutions[11])


@pytest.mark.parametrize("shape", [(5, 2), (2, 5), (1, 1), (30, 30)])
def test_any_shape_tracks_minimum_norm_least_squares_solution(shape):
    rng = np.random.default_rng(0)
    means = rng.normal(size=shape) + 12 * np.eye(*shape)
    amplitudes = rng.normal(size=shape) / 2
    b = rng.normal(size=shape[0])
    P = [
        [f"{mean} + {amplitude}*sin(t)" for mean, amplitude in zip(*rows, strict=True)]
        for rows in zip(means, amplitudes, strict=True)
    ]
    result = run_unsigned(equation={"P": P, "Q": [f"{entry}*cos(t)" for entry in b]}, rounds=40, period=0.01)
    expected = np.linalg.pinv(means + amplitudes * np.sin(0.4)) @ b * np.cos(0.4)
    assert result.solution[-1, :, 0] == pytest.approx(expected, abs=2e-4)


def test_unstable_gain_stops_run_without_marks():
    with pytest.raises(dcm.Stopped, match="diverged") as exc_info:
        run_unsigned(groups=[{"model": "znn1", "gain": 50}], aggregation__screen="verify")
    assert not isinstance(exc_info.value, dcm.InputError)
    assert not any(node["marks"] for node in exc_info.value.result.nodes)
    assert np.isfinite(exc_info.value.result.error).all()
